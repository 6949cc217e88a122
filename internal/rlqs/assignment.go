package rlqs

import (
	"math"
	"time"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/rlqs/division"
	"envoy-rls/internal/store"
)

// assignment is what a proxy is told to do with a bucket's requests: to admit them from a token bucket.
type assignment struct {
	rate   float64 // requests a second; infinite allows all, and 0 denies all
	depth  float64 // the most tokens
	lapsed bool    // it ends at once, and Envoy's own configuration decides
	part   bool    // the tokens are a bucket's [part], so their number matters
}

var (
	allowAll = assignment{rate: math.Inf(1), depth: math.Inf(1)}
	denyAll  = assignment{}
)

func (a assignment) isTokenBucket() bool { return a.rate > 0 && !math.IsInf(a.rate, 1) }

// tokens turns a part of a supply into requests of some cost. The bucket holds at least a second's worth and one more
// request, so that requests which come together by chance are not refused.
func tokens(share float64, supply division.Supply, cost float64) assignment {
	if share <= 0 {
		return denyAll
	}
	depth := max(supply.Burst*share/supply.Rate, share)
	return assignment{rate: share / cost, depth: math.Ceil(depth/cost) + 1}
}

// within returns the assignment that also admits no more than a part of so many requests, until the next report. Its token
// bucket is filled at each report.
func (a assignment) within(requests float64, interval time.Duration) assignment {
	horizon := 1.2 * interval.Seconds() // The report may be late.
	switch {
	case requests < 1:
		return denyAll
	case requests >= a.depth+a.rate*horizon:
		return a
	}
	depth := max(min(requests, a.depth, math.Floor(a.rate*interval.Seconds())), 1)
	rate := min(a.rate-depth/interval.Seconds(), (requests-depth)/horizon)
	return assignment{rate: max(rate, leastRate), depth: depth, lapsed: a.lapsed, part: true}
}

// most is the greatest rate that a proxy can keep up under the assignment.
func (a assignment) most(interval time.Duration) float64 {
	if a.part {
		return a.rate + a.depth/interval.Seconds()
	}
	return a.rate
}

// withoutCounter is the assignment of a meter whose counter has no say: that of its failure mode, or of a limit of 0.
func withoutCounter(failure limits.FailureMode) assignment {
	switch failure {
	case limits.FailOpen:
		return allowAll
	case limits.FailError:
		return assignment{rate: allowAll.rate, depth: allowAll.depth, lapsed: true}
	default:
		return denyAll
	}
}

// combine joins what each of a bucket's meters would assign: a request must fit every enforced limit, and one group of
// the quotas. It also returns the meter that sets the rate.
func combine(meters []engine.Meter, each func(meter int) assignment) (all assignment, tightest int) {
	tightestOf := func(among func(meter int) bool) (a assignment, tightest int) {
		a = allowAll
		for i := range meters {
			if !among(i) {
				continue
			}
			own := each(i)
			if own.rate < a.rate {
				a.rate, tightest = own.rate, i
			}
			a.depth, a.lapsed = min(a.depth, own.depth), a.lapsed || own.lapsed
		}
		return a, tightest
	}
	widest, widestRate := -1, -1.0
	for quota := range meters {
		if meters[quota].Role != store.Quota {
			continue
		}
		if a, _ := tightestOf(func(i int) bool { return grouped(meters, quota, i) }); a.rate > widestRate {
			widest, widestRate = quota, a.rate
		}
	}
	all, tightest = tightestOf(func(i int) bool { return meters[i].Role == store.Enforced || widest >= 0 && grouped(meters, widest, i) })
	if all.rate == 0 {
		return denyAll, tightest
	}
	return all, tightest
}

// grouped reports whether another meter is a quota of the same group.
func grouped(meters []engine.Meter, quota, other int) bool {
	return other == quota || meters[other].Role == store.Quota && meters[other].Group != 0 && meters[other].Group == meters[quota].Group
}

// binds reports whether no request may pass without room in a meter.
func binds(meters []engine.Meter, meter int) bool {
	if meters[meter].Role != store.Quota {
		return meters[meter].Role == store.Enforced
	}
	for i := range meters {
		if meters[i].Role == store.Quota && !grouped(meters, meter, i) {
			return false
		}
	}
	return true
}

// differs reports whether a part has changed, or the rates are further apart than a fraction of the greater. Envoy drops the part of a token
// that it has each time a rate changes, so a change of less than one request between reports counts only if it is large.
func (a assignment) differs(other assignment, fraction float64) bool {
	if a.lapsed != other.lapsed || a.part != other.part || a.part && a.depth != other.depth {
		return true
	}
	low, high := min(a.rate, other.rate), max(a.rate, other.rate)
	return low < high/2 || low < high*(1-fraction) && (high-low)*division.Interval.Seconds() >= 1
}
