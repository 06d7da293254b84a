package policy

import (
	"slices"
	"strings"
)

var (
	limitKinds  = []string{"window", "bucket", "concurrent", "spend", "count"}
	limitFields = slices.Concat(limitKinds, []string{"burst", "per", "shadow", "tiers", "header_prefix", "on_store_error"})
	tierFields  = slices.Concat(limitKinds, []string{"burst", "when", "exempt"})
)

// oneKind returns which of the mutually exclusive fields a definition has, if any.
func oneKind(f fields, kinds []string) string {
	var first string
	for _, kind := range kinds {
		switch {
		case !f[kind].present():
		case first == "":
			first = kind
		default:
			f[kind].fail("cannot stand beside %s; keep one of them, and define the other under a name of its own", first)
		}
	}
	return first
}

func (l *loader) readLimit(v value) *Limit {
	checkDefinitionName(v)
	limit := &Limit{Name: v.name}
	f, ok := v.section(limitFields, "{window: 300/60s}")
	if !ok {
		return limit
	}
	limit.Per = readDimensions(f["per"])
	limit.Shadow = f["shadow"].boolean()
	limit.OnStoreError = choice(f["on_store_error"], Local, string(Local), string(Allow), string(Deny))
	if limit.Kind = LimitKind(oneKind(f, limitKinds)); limit.Kind == "" {
		v.fail("has no rule; add one of %s", strings.Join(limitKinds, ", "))
		return limit
	}
	before := len(l.mistakes)
	limit.Rule = readRule(f, limit.Kind, Rule{})
	for _, item := range f["tiers"].items() {
		limit.Tiers = append(limit.Tiers, readTier(item, limit))
	}
	if rule := f[string(limit.Kind)]; len(l.mistakes) == before && !limit.everAdmits(1) {
		rule.fail("is zero for every caller, so it could never admit a request; raise it, or add a tier that does")
	}
	if f["on_store_error"].present() && (limit.Kind == Spend || limit.Kind == Count) {
		f["on_store_error"].fail("a %s limit always refuses while its store is down; remove this field", limit.Kind)
	}
	l.readHeaderPrefix(f["header_prefix"], limit)
	return limit
}

// readRule reads a rule of one kind. What the fields leave out comes from base.
func readRule(f fields, kind LimitKind, base Rule) Rule {
	rule, ok := parsed(f[string(kind)], func(text string) (Rule, error) { return parseRule(kind, text) })
	if !ok {
		rule = base
	}
	if kind == Bucket {
		rule.Burst = f["burst"].integer(rule.Burst, 1, maxBucket)
	} else if f["burst"].present() {
		f["burst"].fail("only a bucket has a burst; remove it, or make this limit a bucket")
	}
	return rule
}

func readTier(v value, limit *Limit) Tier {
	f, ok := v.section(tierFields, "{when: {plan: pro}, window: 3000/60s}")
	if !ok {
		return Tier{Rule: limit.Rule}
	}
	tier := Tier{When: readAttributes(f["when"], value.text), Rule: readRule(f, limit.Kind, limit.Rule)}
	if when := f["when"]; !when.present() || when.is(nullNode) || when.is(mapNode) && len(when.node.members) == 0 {
		when.or(v).fail("a tier needs attributes to fit, such as when: {plan: pro}")
	}
	kind := LimitKind(oneKind(f, limitKinds))
	hasRule := kind != "" || f["burst"].present()
	switch exempt := f["exempt"].boolean(); {
	case exempt && hasRule:
		f["exempt"].fail("an exempt tier has no rule; keep one of the two")
	case exempt:
		tier.Rule = Rule{Exempt: true}
	case !hasRule:
		f["exempt"].or(v).fail("the tier changes nothing; add %s or exempt: true", limit.Kind)
	case kind != "" && kind != limit.Kind:
		f[string(kind)].fail("a tier is of its limit's kind; write %s here", limit.Kind)
	}
	if earlier := limit.tierFor(tier.When); earlier >= 0 {
		v.warn("never applies, because tiers[%d] fits the same callers first; move it above that one", earlier)
	}
	return tier
}

func (l *loader) readHeaderPrefix(v value, limit *Limit) {
	if _, ok := parsed(v, parseHeaderName); !ok {
		return
	}
	switch prefix := v.node.text; {
	case !limit.IsRate():
		v.fail("only windows and buckets are reported in headers; remove this field")
	case strings.HasSuffix(prefix, "-"):
		v.fail("-Limit, -Remaining and -Reset bring their own hyphen; remove the final one")
	case strings.EqualFold(prefix, "X-RateLimit") && l.policy.Headers&XRateLimit != 0:
		v.fail("the x-ratelimit dialect sends these headers already; use a longer prefix, such as X-RateLimit-Search")
	default:
		limit.HeaderPrefix = prefix
		if limit.Shadow {
			v.warn("a shadow limit is never in headers, so this waits until shadow is removed")
		}
	}
}
