package engine

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/semel/semel/internal/policy"
)

// clientAddr is the peer's address or, going left in X-Forwarded-For, the first one that is not a
// trusted proxy's. Whatever stands further left is the client's own claim.
func clientAddr(r *http.Request, p *policy.Policy) netip.Addr {
	addr := parseAddr(r.RemoteAddr)
	if !p.Trusts(addr) {
		return addr
	}
	for _, hop := range slices.Backward(listed(r.Header["X-Forwarded-For"])) {
		next := parseAddr(hop)
		if !next.IsValid() {
			break
		}
		if addr = next; !p.Trusts(addr) {
			break
		}
	}
	return addr
}

// parseAddr takes an address with or without a port.
func parseAddr(text string) netip.Addr {
	withPort, err := netip.ParseAddrPort(text)
	addr := withPort.Addr()
	if err != nil {
		addr, _ = netip.ParseAddr(strings.Trim(text, "[]"))
	}
	return addr.Unmap().WithZone("")
}
