package exchange

import (
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/semel/semel/internal/policy"
	"github.com/semel/semel/internal/problem"
)

// maxOwnerValue bounds what a client can make a store hold; longer values are hashed.
const maxOwnerValue = 128

// Counter names what one owner has used of one limit.
type Counter struct {
	Limit, Owner string
}

// Overrides is an immutable set of operators' rules, each of its limit's present kind.
type Overrides map[Counter]policy.Rule

// Resolve returns whose allowance of a limit this request uses, and that allowance.
func (x *Exchange) Resolve(limit *policy.Limit) (owner string, rule policy.Rule, refusal *problem.Problem) {
	rule = limit.RuleFor(x.Attributes())
	values := make([]string, 0, 4)
	for _, per := range limit.Per {
		value, ok := x.value(per)
		switch {
		case per.Kind == policy.ByEveryone:
			continue
		case per.Kind == policy.ByPath:
			value = FoldPathValue(value)
		case per.Kind == policy.ByCaller && x.Caller == nil && x.Addr.IsValid():
			value, ok = CallerKey("", AddrValue(x.Addr)), true
		}
		if !ok && rule.Exempt {
			return "", rule, nil
		}
		if !ok {
			return "", rule, problem.New(problem.CallerIncomplete, "The limit %q is counted per %s, which this caller lacks.", limit.Name, per)
		}
		values = append(values, value)
	}
	owner = Owner(values...)
	if override, ok := x.Overrides[Counter{limit.Name, owner}]; ok {
		rule = override
	}
	return owner, rule, nil
}

// Scope returns the namespace of this request's keys or events. The order of the names does not matter.
// Stored ids derive from it, so its form must never change.
func (x *Exchange) Scope(scope []policy.Dimension) (string, *problem.Problem) {
	parts := make([]string, 0, 4)
	for _, name := range scope {
		if name.Kind == policy.ByEveryone {
			continue
		}
		value, ok := x.value(name)
		if !ok {
			return "", problem.New(problem.CallerIncomplete, "This request is scoped by %s, which this caller lacks.", name)
		}
		parts = append(parts, name.String()+"="+ownerValue(value))
	}
	slices.Sort(parts)
	return strings.Join(parts, "/"), nil
}

func (x *Exchange) value(name policy.Dimension) (string, bool) {
	switch {
	case name.Kind == policy.ByPath:
		return x.Param(name.Name)
	case name.Kind == policy.ByIP && x.Addr.IsValid():
		return AddrValue(x.Addr), true
	case name.Kind == policy.ByCaller && x.Caller != nil:
		return x.Caller.Key, true
	case name.Kind == policy.ByAttribute:
		value := x.Attributes()[name.Name]
		return value, value != ""
	default:
		return "", false
	}
}

// AddrValue is an address as `per: ip` counts it: IPv4 whole, IPv6 by its /64.
func AddrValue(addr netip.Addr) string {
	if addr = addr.Unmap(); addr.Is4() {
		return addr.String()
	}
	return netip.PrefixFrom(addr.WithZone(""), 64).Masked().String()
}

// FoldPathValue is a path parameter as `per` counts it.
func FoldPathValue(value string) string {
	if strings.ContainsFunc(value, func(r rune) bool { return r > '~' }) {
		value = strings.ToUpper(value) // letters such as final sigma have two lower cases
	}
	return strings.ToLower(value)
}

// Owner joins a limit's `per` values into printable ASCII, such that different lists never meet.
// `everyone` has no value. Owners are stored, so their form must never change.
func Owner(values ...string) string {
	if len(values) == 1 {
		return ownerValue(values[0])
	}
	escaped := make([]string, len(values))
	for i, value := range values {
		escaped[i] = ownerValue(value)
	}
	return strings.Join(escaped, "/")
}

// OwnerValues undoes Owner, except that an overlong value stays a hash.
func OwnerValues(owner string) []string {
	if owner == "" {
		return nil
	}
	values := strings.Split(owner, "/")
	for i, escaped := range values {
		if value, err := url.PathUnescape(escaped); err == nil {
			values[i] = value
		}
	}
	return values
}

func ownerValue(value string) string {
	if len(value) > maxOwnerValue {
		sum := sha256.Sum256([]byte(value))
		return "#" + hex.EncodeToString(sum[:16])
	}
	return url.PathEscape(value)
}
