package rlqs

import (
	"math"
	"sync/atomic"
	"time"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
)

// Callers measures what calls of ShouldRateLimit want of the counters that proxies draw on. Without that the proxies
// would be given all of a limit, and their charges would leave the calls nothing. The zero value is ready.
type Callers struct {
	refused atomic.Bool // a call was, since the last look at the board
	watched atomic.Pointer[map[limits.CounterID]*callDemand]
	since   time.Time
}

type callDemand struct {
	cost atomic.Uint64 // since the last rate
	rate float64
}

// Observe implements [engine.Observer].
func (c *Callers) Observe(_ *limits.Call, v *engine.Verdict, _ time.Duration) {
	if v.Bucket {
		return
	}
	if v.Code == engine.Refused && !c.refused.Load() {
		c.refused.Store(true)
	}
	watched := c.watched.Load()
	if watched == nil {
		return
	}
	for i := range v.Outcomes {
		o := &v.Outcomes[i]
		if d := (*watched)[o.Counter]; d != nil && (o.Effect == engine.Admitted || o.Effect == engine.Denied || o.Effect == engine.WouldDeny) {
			d.cost.Add(uint64(min(o.Cost, o.Capacity)))
		}
	}
}

func (c *Callers) watch(counters []limits.CounterID) {
	if len(counters) == 0 {
		c.watched.Store(nil)
		return
	}
	before, watched := c.watched.Load(), make(map[limits.CounterID]*callDemand, len(counters))
	for _, counter := range counters {
		if before != nil && (*before)[counter] != nil {
			watched[counter] = (*before)[counter]
		} else {
			watched[counter] = new(callDemand)
		}
	}
	c.watched.Store(&watched)
}

// rates returns the demand on each counter that has any, as an average over the last few seconds.
func (c *Callers) rates(now time.Time) map[limits.CounterID]float64 {
	const memory, nothing = 2.0, 0.01 // seconds; units a second
	elapsed, watched := now.Sub(c.since).Seconds(), c.watched.Load()
	c.since = now
	if watched == nil || elapsed <= 0 {
		return nil
	}
	rates, weight := map[limits.CounterID]float64{}, 1-math.Exp(-elapsed/memory)
	for counter, d := range *watched {
		d.rate += (float64(d.cost.Swap(0))/elapsed - d.rate) * weight
		if d.rate > nothing {
			rates[counter] = d.rate
		}
	}
	return rates
}
