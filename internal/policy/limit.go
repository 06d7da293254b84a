package policy

import "time"

// LimitKind is the rule that a limit follows.
type LimitKind string

// The kinds of limit.
const (
	Window     LimitKind = "window"
	Bucket     LimitKind = "bucket"
	Concurrent LimitKind = "concurrent"
	Spend      LimitKind = "spend"
	Count      LimitKind = "count"
)

// OnStoreError says what a window, bucket or slot does while its shared store is down.
type OnStoreError string

// The values of on_store_error.
const (
	Local OnStoreError = "local"
	Allow OnStoreError = "allow"
	Deny  OnStoreError = "deny"
)

// Calendar is the UTC period of a budget.
type Calendar string

// The periods of a budget.
const (
	Day   Calendar = "day"
	Month Calendar = "month"
)

// Limit is one named limit.
type Limit struct {
	Name         string
	Kind         LimitKind
	Rule         Rule
	Tiers        []Tier
	Per          []Dimension
	Shadow       bool
	HeaderPrefix string
	OnStoreError OnStoreError
}

// Rule is the size of a limit for one owner.
type Rule struct {
	Amount   int64         // requests per Period, slots, units per Calendar, or resources
	Period   time.Duration // windows and buckets
	Burst    int64         // buckets
	Calendar Calendar      // spend
	Exempt   bool          // neither counted nor reported
}

// Tier replaces a limit's rule for callers that have all of these attributes.
type Tier struct {
	When map[string]string
	Rule Rule
}

// DimensionKind is where a `per` or `scope` name takes its value from.
type DimensionKind uint8

// The kinds of dimension.
const (
	ByCaller DimensionKind = iota
	ByAttribute
	ByPath
	ByEveryone
	ByIP
)

// Dimension is one name in a `per` or `scope` list.
type Dimension struct {
	Kind DimensionKind
	Name string // of the attribute, or of the path parameter without "path."
}

// String returns the name as a policy spells it.
func (d Dimension) String() string {
	switch d.Kind {
	case ByCaller:
		return "caller"
	case ByPath:
		return "path." + d.Name
	case ByEveryone:
		return "everyone"
	case ByIP:
		return "ip"
	default:
		return d.Name
	}
}

// RuleFor returns the rule of the first tier that fits a caller's attributes, or else the limit's own.
func (l *Limit) RuleFor(attributes map[string]string) Rule {
	if i := l.tierFor(attributes); i >= 0 {
		return l.Tiers[i].Rule
	}
	return l.Rule
}

// tierFor returns the index of the first tier that fits, or -1.
func (l *Limit) tierFor(attributes map[string]string) int {
tiers:
	for i := range l.Tiers {
		for name, want := range l.Tiers[i].When {
			if got, ok := attributes[name]; !ok || got != want {
				continue tiers
			}
		}
		return i
	}
	return -1
}
