package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The bounds that keep every store's arithmetic exact.
const (
	maxWindow = 1_000_000
	maxBucket = 1_000_000_000
	maxHeld   = 1_000_000_000 // slots and counts
	maxSpend  = 1_000_000_000_000_000
	minPeriod = time.Millisecond
	maxPeriod = 366 * day
)

var namedPeriods = map[string]time.Duration{"s": time.Second, "min": time.Minute, "hour": time.Hour, "day": day}

// ParseRule reads a rule for a limit of this kind: "40/s" or "1000/60s", "5000/month", or "4".
// A burst of 0 is the default, which for a bucket is the rate's count.
func ParseRule(kind LimitKind, to string, burst int64) (Rule, error) {
	rule, err := parseRule(kind, to)
	switch {
	case err != nil:
		return Rule{}, fmt.Errorf("%q %w", to, err)
	case burst == 0:
		return rule, nil
	case kind != Bucket:
		return Rule{}, fmt.Errorf("only a bucket has a burst, and this is a %s limit", kind)
	case burst < 1 || burst > maxBucket:
		return Rule{}, fmt.Errorf("a burst of %d is out of range; use 1 to %d", burst, maxBucket)
	}
	rule.Burst = burst
	return rule, nil
}

func parseRule(kind LimitKind, text string) (rule Rule, err error) {
	switch kind {
	case Window:
		return parseRate(text, maxWindow)
	case Bucket:
		rule, err = parseRate(text, maxBucket)
		rule.Burst = rule.Amount
	case Spend:
		amount, period, _ := strings.Cut(text, "/")
		if rule.Calendar = Calendar(strings.TrimSpace(period)); rule.Calendar != Day && rule.Calendar != Month {
			return Rule{}, errors.New("is not a budget; write N/day or N/month")
		}
		rule.Amount, err = parseAmount(amount, 0, maxSpend)
	case Concurrent:
		rule.Amount, err = parseAmount(text, 1, maxHeld)
	case Count:
		rule.Amount, err = parseAmount(text, 0, maxHeld)
	default:
		err = fmt.Errorf("is for an unknown kind of limit, %q", kind)
	}
	return rule, err
}

func parseRate(text string, most int64) (rule Rule, err error) {
	amount, period, _ := strings.Cut(text, "/")
	period = strings.TrimSpace(period)
	if rule.Period = namedPeriods[period]; rule.Period == 0 {
		if rule.Period, err = parseDuration(period); err != nil {
			return Rule{}, fmt.Errorf("is not a rate; write N/%s or N/duration, such as 300/60s",
				strings.Join(slices.Sorted(maps.Keys(namedPeriods)), ", N/"))
		}
	}
	if rule.Period < minPeriod || rule.Period > maxPeriod || rule.Period%time.Millisecond != 0 {
		return Rule{}, errors.New("has a period out of range; use whole milliseconds, from 1ms to 366d")
	}
	rule.Amount, err = parseAmount(amount, 1, most)
	return rule, err
}

func parseAmount(text string, least, most int64) (int64, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("needs a whole number from %d to %d", least, most)
	}
	return n, nil
}

// Describe writes the rule as a policy would: "300/60s", "20/s, burst 60", "5000/month", "4" or "exempt".
func (r Rule) Describe(kind LimitKind) string {
	switch {
	case r.Exempt:
		return "exempt"
	case kind == Spend:
		return fmt.Sprintf("%d/%s", r.Amount, r.Calendar)
	case kind != Window && kind != Bucket:
		return strconv.FormatInt(r.Amount, 10)
	}
	period := FormatDuration(r.Period)
	for name, length := range namedPeriods {
		if length == r.Period && length != time.Minute {
			period = name
		}
	}
	if kind == Bucket {
		return fmt.Sprintf("%d/%s, burst %d", r.Amount, period, r.Burst)
	}
	return fmt.Sprintf("%d/%s", r.Amount, period)
}

// admits reports whether an owner that has used nothing could take this much.
func (r Rule) admits(kind LimitKind, cost int64) bool {
	if kind == Bucket {
		return r.Exempt || cost <= r.Burst
	}
	return r.Exempt || cost <= r.Amount
}

// rules returns the limit's own rule, then those of its tiers.
func (l *Limit) rules() []Rule {
	rules := []Rule{l.Rule}
	for _, tier := range l.Tiers {
		rules = append(rules, tier.Rule)
	}
	return rules
}

// everAdmits reports whether any of the limit's rules admits this much.
func (l *Limit) everAdmits(cost int64) bool {
	return slices.ContainsFunc(l.rules(), func(rule Rule) bool { return rule.admits(l.Kind, cost) })
}

// IsRate reports whether the limit is a window or a bucket.
func (l *Limit) IsRate() bool { return l.Kind == Window || l.Kind == Bucket }
