package rlqs

import (
	"iter"
	"math"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/rlqs/division"
)

// claim is one bucket's draw on a pool.
type claim struct {
	bucket   *bucket // nil once it has ended
	meter    int
	cost     float64        // of one request
	binds    bool           // no request may pass without room here
	pool     *pool          // nil if the meter is offline
	terms    division.Terms // of its own limit
	admitted float64        // the rate in the latest report, in the limit's units
	tokens   float64        // that a proxy would have left, if the limit were not in shadow mode
}

// left is the counter's balance under the claim's own limit.
func (c *claim) left() float64 {
	return c.pool.balance.Left - max(c.pool.terms.Capacity-c.terms.Capacity, 0)
}

// inParts reports whether the bucket's [part] keeps it within the claim's limit.
func (c *claim) inParts() bool {
	p := c.pool
	return c.binds && p != nil && p.terms.Small() && (p.failure == "" || p.failure == limits.FailLocal) && c.cost > 0
}

func (b *bucket) smallClaims() iter.Seq[*claim] {
	return func(yield func(*claim) bool) {
		for _, c := range b.claims {
			if c.inParts() && !yield(c) {
				return
			}
		}
	}
}

// demand is what the claim's bucket would take from the pool, given what its other limits let it have.
func (c *claim) demand() float64 {
	b := c.bucket
	if b.assigned && !c.inParts() && (b.tightest != c.meter || c.terms.Below(c.pool.terms)) {
		return min(b.offered, b.sent.most(b.reportsEvery())) * c.cost
	}
	return b.offered * c.cost
}

// assignment is what the claim's limit alone would assign to its bucket, apart from the bucket's [part].
func (c *claim) assignment() assignment {
	demand := c.bucket.offered * c.cost
	switch p := c.pool; {
	case p == nil:
		return withoutCounter(c.bucket.match.Meters[c.meter].Failure)
	case p.failure != "" && p.failure != limits.FailLocal:
		return withoutCounter(p.failure)
	case c.inParts() && c.left() < c.cost && !c.lent():
		return denyAll
	case c.inParts():
		return allowAll
	case c.terms.Below(p.terms):
		terms, balance := c.terms, p.balance
		terms.Interval, balance.Left = p.terms.Interval, c.left()
		supply := terms.Supply(balance, 0)
		return tokens(min(p.division.Share(demand), p.all.Divide(supply.Rate).Share(demand)), supply, c.cost)
	default:
		return tokens(p.division.Share(demand), p.supply, c.cost)
	}
}

// wouldRefuse plays the proxy's token bucket for a limit in shadow mode, and returns how many of the requests that were
// allowed in some seconds would not have been.
func (c *claim) wouldRefuse(allowed, seconds float64) float64 {
	if c.pool != nil && c.pool.dividedAt.IsZero() {
		return 0
	}
	if c.pool != nil && c.pool.terms.Small() && c.cost > 0 {
		return max(allowed-max(math.Floor((c.left()-c.pool.owed())/c.cost), 0), 0)
	}
	a := c.assignment()
	if math.IsInf(a.rate, 1) {
		return 0
	}
	had := min(c.tokens, a.depth) + a.rate*seconds
	passed := min(allowed, math.Floor(had))
	c.tokens = had - passed
	return allowed - passed
}

// summarize is what the claims' proxies want of their counter, but for those whose buckets are gone.
func summarize(claims []*claim, gone func(*bucket) bool) (s division.Summary) {
	demands := make([]float64, 0, 256) // So many need no allocation.
	for _, c := range claims {
		if gone(c.bucket) {
			continue
		}
		demands = append(demands, c.demand())
		s.Admitted += c.admitted
		if c.inParts() {
			s.Recent += c.bucket.part.recent * c.cost
		}
		if every := c.bucket.interval.Round(division.Interval); every > division.Interval {
			s.Interval = max(s.Interval, every)
		}
	}
	s.Groups = division.Grouped(demands)
	return s
}
