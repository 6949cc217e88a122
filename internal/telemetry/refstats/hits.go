package refstats

import (
	"math"
	"sync/atomic"

	"envoy-rls/internal/engine"
)

// hits are the counters of one name. They count cost, not calls, and a cost that crosses a threshold is split at it.
type hits struct {
	total, over, near, within, shadow, refunded atomic.Uint64
}

// observe counts an outcome that n requests had.
func (h *hits) observe(c *engine.Outcome, n float64, nearRatio float32) {
	add(&h.total, n*c.Cost)
	if !c.Counted() {
		return
	}
	before := c.Capacity - math.Floor(c.Before)
	after := before + c.Cost
	// In 32 bits, so that the threshold falls on the same hit as in envoyproxy/ratelimit.
	threshold := math.Floor(float64(float32(c.Capacity) * nearRatio))
	if c.Fits {
		add(&h.within, n*c.Cost)
		add(&h.near, n*(after-max(before, threshold)))
		return
	}
	over := c.Cost
	if !c.Cooling && before < c.Capacity && after > c.Capacity {
		over = after - c.Capacity
		add(&h.near, n*(c.Capacity-max(before, threshold)))
	}
	add(&h.over, n*over)
	if c.Limit.Shadow {
		add(&h.shadow, n*over)
	}
}

// add counts at most 2^32 at a time. A client chooses the cost, and could otherwise wrap a counter within seconds.
func add(counter *atomic.Uint64, amount float64) {
	if amount > 0 {
		counter.Add(uint64(min(amount, 1<<32)))
	}
}

func (h *hits) addTo(totals map[string]uint64, name string) {
	totals[name+".total_hits"] += h.total.Load()
	totals[name+".over_limit"] += h.over.Load()
	totals[name+".near_limit"] += h.near.Load()
	totals[name+".within_limit"] += h.within.Load()
	totals[name+".shadow_mode"] += h.shadow.Load()
	if refunded := h.refunded.Load(); refunded > 0 { // Few limits have refunds, and each name is a series to store.
		totals[name+".total_negative_hits"] += refunded
	}
}
