package loadgen

import (
	"math"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"envoy-rls/internal/limits"
)

// Limit is the tightest limit in the server's first answer.
type Limit struct {
	Amount uint32
	Period time.Duration
	// Budget is the calls that it pays for: the amount, for each key used and each period begun, over the cost.
	// A bucket that starts full, or a window that ends during the run, rightly admits up to one period's more.
	Budget float64
}

func (r Request) tightestLimit(answer *rlsv3.RateLimitResponse, calls int64, span time.Duration) *Limit {
	var tightest *Limit
	for i, status := range answer.GetStatuses() {
		limit := Limit{Amount: status.GetCurrentLimit().GetRequestsPerUnit(), Period: period(status.GetCurrentLimit())}
		if limit.Period <= 0 || i >= len(r.Descriptors) {
			continue
		}
		keys := int64(1)
		if r.Descriptors[i].varies() {
			keys = max(min(r.Keys, calls), 1)
		}
		periods := math.Ceil(float64(span) / float64(limit.Period))
		limit.Budget = float64(limit.Amount/max(r.Cost, 1)) * float64(keys) * periods
		if tightest == nil || limit.Budget < tightest.Budget {
			tightest = &limit
		}
	}
	return tightest
}

func period(limit *rlsv3.RateLimitResponse_RateLimit) time.Duration {
	return limits.Rate{Unit: limits.UnitNumbered(int32(limit.GetUnit())), Multiplier: limit.GetUnitMultiplier().GetValue()}.Period()
}
