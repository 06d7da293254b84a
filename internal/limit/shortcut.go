package limit

import (
	"hash/maphash"
	"slices"
	"strings"

	"github.com/semel/semel/internal/exchange"
	"github.com/semel/semel/internal/policy"
)

// admitKnown is a shortcut for the commonest decision: a known caller with room in a route's only limit,
// a bucket per caller. When it reports false it has changed nothing, and the general path decides.
//
// It looks the caller's key up as it is, without escaping it into an owner. Every owner that differs from
// its key holds a "%" or begins with "#", so a key without these that has a counter is its own owner.
func (l *Limiter) admitKnown(x *exchange.Exchange, d *Decision) bool {
	if len(x.Route.Rates) != 1 || x.Caller == nil || l.shared != nil {
		return false
	}
	limit, cost, owner := x.Route.Rates[0].Limit, x.Route.Rates[0].Cost, x.Caller.Key
	d.request.Entries = slices.Grow(d.request.Entries[:0], 1)[:1]
	e, m := &d.request.Entries[0], l.memory
	if l.bind(e, limit); !e.meter.bucketPerCaller || owner == "" || owner[0] == '#' || strings.IndexByte(owner, '%') >= 0 {
		return false
	}
	if e.Rule = limit.Rule; len(limit.Tiers) > 0 {
		e.Rule = limit.RuleFor(x.Caller.Attributes)
	}
	if len(x.Overrides) > 0 {
		if override, ok := x.Overrides[exchange.Counter{Limit: limit.Name, Owner: owner}]; ok {
			e.Rule = override
		}
	}
	k := key{maphash.String(m.seeds[0], owner), maphash.String(m.seeds[1], owner) | 1}
	s, period, now := e.meter.table.shard(k), e.Period(), m.now()

	s.Lock()
	c := s.find(k)
	if c == nil || c.amount != e.Rule.Amount || c.period != period || e.Rule.Exempt || cost == 0 {
		s.Unlock()
		return false
	}
	now = max(now, c.at)
	v := c.after(now-c.at, c.amount, period)
	if v.used += cost; v.used > e.Rule.Burst {
		s.Unlock()
		return false
	}
	c.at, c.used, c.credit = now, v.used, v.credit
	e.key, e.Cost, e.weight = k, cost, cost
	e.Refused, e.Used, e.Credit, e.Next, e.Wait = false, v.used, v.credit, 0, 0 // a composite literal stalls the processor here
	if s.outranks(e, e.Rule.Burst) {
		d.owners = append(d.owners[:0], owner...)
		e.Owner = d.owners
		s.rank(e, now)
	}
	s.Unlock()

	m.stir()
	l.observer.Decided(limit, exchange.Admitted)
	return true
}

func isBucketPerCaller(limit *policy.Limit) bool {
	return limit.Kind == policy.Bucket && len(limit.Per) == 1 && limit.Per[0].Kind == policy.ByCaller
}
