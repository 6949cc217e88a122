package engine_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/engine"
)

// eachRefundableLimit runs a test on the descriptors k=a, which has 100 a day, and never=a, which refuses every call.
func eachRefundableLimit(t *testing.T, test func(t *testing.T, r *rig)) {
	for _, algorithm := range []string{"token_bucket", "sliding_counter", "fixed_window"} {
		t.Run(algorithm, func(t *testing.T) {
			test(t, newRig(t, `descriptors:
  - {key: k, rate_limit: {requests_per_unit: 100, unit: day, charge: always, algorithm: `+algorithm+`}}
  - {key: never, rate_limit: {requests_per_unit: 0, unit: day, charge: allowed}}`))
		})
	}
}

func TestARefundIsIgnoredUnlessEveryCallIsCharged(t *testing.T) {
	for _, limit := range []string{"algorithm: token_bucket", "algorithm: fixed_window", "algorithm: sliding_log", "charge: allowed"} {
		r := newRig(t, "descriptors: [{key: k, rate_limit: {requests_per_unit: 100, unit: day, "+limit+"}}]")
		r.own(60, "k=a")
		v := r.decide(r.costing(60, true, []string{"k=a"}))
		assert.Equal(t, engine.RefundIgnored, v.Outcomes[0].Effect, limit)
		assert.EqualValues(t, 40, r.left("k=a"), limit)
	}
}

func TestAWindowThatHasLostCountTakesNoRefund(t *testing.T) {
	r := newRig(t, "descriptors: [{key: k, rate_limit: {requests_per_unit: 100, unit: day}}]")
	r.own(100, "k=a")
	for range 300 {
		r.own(math.MaxUint64, "k=a")
	}
	for range 300 {
		r.refund(math.MaxUint64, "k=a")
	}
	assert.Zero(t, r.allowed(1, "k=a"))
}

func TestARefusedCostAndItsRefundLeaveTheBalance(t *testing.T) {
	eachRefundableLimit(t, func(t *testing.T, r *rig) {
		for _, left := range []float64{50, 0} {
			require.Equal(t, engine.Allowed, r.own(50, "k=a").Code)
			costs := []uint64{1000, 51, math.MaxUint64, 1e15, math.MaxUint64}
			for _, cost := range costs {
				require.Equal(t, engine.Refused, r.own(cost, "k=a").Code)
				r.refund(cost, "k=a")
				assert.InDelta(t, left, r.left("k=a"), 0, cost)
			}
			for _, cost := range costs {
				r.own(cost, "k=a")
			}
			for _, cost := range costs {
				r.refund(cost, "k=a")
			}
			assert.InDelta(t, left, r.left("k=a"), 0, "refunds that come after all the refusals")
		}
	})
}

func TestARefundIsNotSwallowedByAnEarlierDebtThatNobodyRefunded(t *testing.T) {
	r := newRig(t, "descriptors: [{key: k, rate_limit: {requests_per_unit: 100, unit: day, algorithm: token_bucket, charge: always}}]")
	r.own(1000, "k=a")
	for _, left := range []float64{-100, -75} {
		r.own(40, "k=a")
		r.refund(40, "k=a")
		assert.InDelta(t, left, r.left("k=a"), 0)
		r.now = r.now.Add(6 * time.Hour)
	}
}

func TestARefusalOnAnUnusedCounterCannotBeRefundedOnceThatIsSpent(t *testing.T) {
	eachRefundableLimit(t, func(t *testing.T, r *rig) {
		oversized, admitted := r.call("k=a"), 0
		oversized.Cost = 1000
		for range 5 {
			require.Equal(t, engine.Refused, r.decide(oversized).Code)
			admitted += r.allowed(50, "k=a")
			r.refund(1000, "k=a")
		}
		assert.LessOrEqual(t, admitted, 100)

		require.Zero(t, r.allowed(10, "k=b", "never=a"))
		admitted = r.allowed(90, "k=b")
		r.refund(10, "k=b")
		assert.Equal(t, 100, admitted+r.allowed(100, "k=b"), "refused by another limit")
	})
}

func TestRefundingEachRefusedCallAdmitsOnlyTheLimit(t *testing.T) {
	eachRefundableLimit(t, func(t *testing.T, r *rig) {
		admitted := 0
		for i := range 1000 {
			call := []string{"k=a", "never=a"}[:1+i%2]
			if r.ask(call...).Code == engine.Allowed {
				admitted++
			} else {
				r.refund(1, call...)
			}
		}
		assert.Equal(t, 100, admitted)
	})
}

func TestTheRefundOfACallThatPassedIsHonoured(t *testing.T) {
	eachRefundableLimit(t, func(t *testing.T, r *rig) {
		require.Equal(t, 100, r.allowed(100, "k=a"))
		r.refund(40, "k=a")
		assert.InDelta(t, 40, r.left("k=a"), 0)

		r.ask("k=a", "never=a")
		r.refund(1, "k=a")
		require.Equal(t, engine.Allowed, r.own(30, "k=a").Code)
		r.refund(20, "k=a")
		assert.InDelta(t, 30, r.left("k=a"), 0, "an own cost, after a refusal")

		r.now = r.now.Add(48 * time.Hour)
		require.Equal(t, 10, r.allowed(10, "k=a"))
		r.refund(5, "k=a")
		assert.InDelta(t, 95, r.left("k=a"), 0, "the refusal is forgotten once the budget is whole")
	})
}
