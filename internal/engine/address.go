package engine

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/semel/semel/internal/policy"
)

// usesAddr reports whether the stages may need the address of a request that has a caller.
func usesAddr(p *policy.Policy) bool {
	for _, limit := range p.Limits {
		if slices.ContainsFunc(limit.Per, func(per policy.Dimension) bool { return per.Kind == policy.ByIP }) {
			return true
		}
	}
	for _, definition := range p.Callers {
		if definition.Verifies() {
			return true // for allow_ips
		}
	}
	return false
}

func (c *call) findAddr() {
	if !c.Addr.IsValid() {
		c.Addr = clientAddr(c.Request, c.Policy)
	}
}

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
