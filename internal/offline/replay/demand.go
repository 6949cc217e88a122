package replay

import (
	"maps"
	"slices"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/policy"
)

// demand is what is being asked of each counter, whether or not it is granted. The engine's counters cannot tell: they
// stop at the amount, and the user wants to know what amount would have done.
type demand struct {
	asked   map[clientID]asked
	sweepAt int // the size at which to drop what has lapsed
}

// asked is the costs that still count toward one counter.
type asked struct {
	costs []lapsingCost // soonest first
	total float64

	most float64 // of the totals so far
	by   int     // the index of the limit that it was reported for
}

type lapsingCost struct {
	until int64 // microseconds since the epoch
	cost  float64
}

// periodSteps bounds the costs of a sliding period: one that comes within a step of an earlier one lapses with that.
const periodSteps = 100

// add notes what a request asks of a limit, and returns the total that is now asked of that counter. If it has returned as
// much for this limit before, it may say so.
func (d *demand) add(q *request, v *engine.Verdict, o *engine.Outcome) (total float64, isNews bool) {
	now, id := q.at.UnixMicro(), idOf(o.Counter)
	a, known := d.asked[id]
	if !known {
		d.sweep(now)
	}
	for len(a.costs) > 0 && a.costs[0].until <= now {
		a.total, a.costs = a.total-a.costs[0].cost, a.costs[1:]
	}
	c, step := costOf(q, v, o)
	i := len(a.costs)
	for i > 0 && a.costs[i-1].until > c.until {
		i--
	}
	if i > 0 && c.until-a.costs[i-1].until <= step {
		a.costs[i-1].cost += c.cost
	} else {
		a.costs = slices.Insert(a.costs, i, c)
	}
	a.total += c.cost
	if isNews = !known || a.total > a.most || a.by != o.Limit.Index; isNews {
		a.most, a.by = a.total, o.Limit.Index
	}
	d.asked[id] = a
	return a.total, isNews
}

// costOf says what a request asks of a limit and for how long, and by how much that may be cut short.
func costOf(q *request, v *engine.Verdict, o *engine.Outcome) (c lapsingCost, step int64) {
	l, now := o.Limit, q.at.UnixMicro()
	if l.Algorithm.Traits().Places {
		return lapsingCost{now + min(q.duration, l.Lease).Microseconds(), o.Cost}, 0
	}
	switch {
	case o.Reserves && l.Listed() && q.response != nil:
		c.cost = float64(policy.Of(v.Domain).ItemOf(l).Charging.Final(uint64(o.Cost), q.response))
	case o.Reserves && q.hasSettle:
		c.cost = min(float64(q.settleCost)*float64(l.Cost), algo.MaxCost)
	default:
		c.cost = o.Cost
	}
	switch period := l.Period().Microseconds(); {
	case l.Zone != nil:
		c.until = int64(l.Boundaries(q.at)[1])
	case l.Algorithm == algo.FixedWindow:
		c.until = now - now%period + period
	default:
		c.until, step = now+period, period/periodSteps
	}
	return c, step
}

// sweep runs each time that the map has doubled, so its cost for each counter is constant.
func (d *demand) sweep(now int64) {
	if len(d.asked) >= d.sweepAt {
		maps.DeleteFunc(d.asked, func(_ clientID, a asked) bool { return a.costs[len(a.costs)-1].until <= now })
		d.sweepAt = 2*len(d.asked) + 1000
	}
}
