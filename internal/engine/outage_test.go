package engine_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/ledger"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

func eachLocalLimit(t *testing.T, limit string, test func(t *testing.T, r *rig)) {
	for _, algorithm := range listAlgorithms {
		t.Run(algorithm, func(t *testing.T) {
			test(t, newRig(t, "failure_mode: local\ndescriptors: [{key: k, rate_limit: {algorithm: "+algorithm+", "+limit+"}}]"))
		})
	}
}

func (r *rig) heal() {
	clear(r.faults)
	require.True(r.t, r.Ledger().Deliver(r.now))
}

func TestAShareStartsFromWhatWasLeftAndAFlappingStoreRefillsNothing(t *testing.T) {
	eachLocalLimit(t, "requests_per_unit: 1000, unit: year", func(t *testing.T, r *rig) {
		r.replicas = 4
		r.own(900, "k=a")
		for _, flap := range []struct {
			share int
			calm  time.Duration
		}{{25, time.Second}, {0, time.Minute}, {19, time.Minute}, {14, 0}} {
			r.faults["k"] = store.ErrLate
			assert.Equal(t, flap.share, r.allowed(100, "k=a"))
			clear(r.faults)
			r.now = r.now.Add(flap.calm)
			r.own(0, "k=a")
		}
		assert.EqualValues(t, 100-25-19-14, r.left("k=a"))
	})
}

func TestAShareThatWasNotDrawnOnTakesOneRequestAsLargeAsWhatWasLeft(t *testing.T) {
	eachLocalLimit(t, "requests_per_unit: 1000, unit: year, charge: allowed", func(t *testing.T, r *rig) {
		r.replicas = 4
		r.own(100, "k=a")
		r.faults["k"] = store.ErrLate
		assert.Equal(t, engine.Refused, r.own(901, "k=a").Code)
		assert.Equal(t, engine.Allowed, r.own(600, "k=a").Code)
		assert.Zero(t, r.allowed(1, "k=a"))
	})
}

func TestASharesRefusalStartsNoCooldown(t *testing.T) {
	eachLocalLimit(t, "requests_per_unit: 10, unit: minute, cooldown: 1h", func(t *testing.T, r *rig) {
		r.replicas, r.faults["k"] = 2, store.ErrLate
		require.Equal(t, 5, r.allowed(9, "k=a"))
		r.now = r.now.Add(2 * time.Minute)
		assert.Equal(t, 5, r.allowed(5, "k=a"))
	})
}

func TestUsageThatNoLongerCountsIsNotDelivered(t *testing.T) {
	eachLocalLimit(t, "requests_per_unit: 10, unit: minute", func(t *testing.T, r *rig) {
		r.faults["k"] = store.ErrDown
		require.Equal(t, 10, r.allowed(10, "k=a"))
		r.now = r.now.Add(61 * time.Second)
		require.Equal(t, 3, r.allowed(3, "k=a"))
		r.heal()
		assert.EqualValues(t, 7, r.left("k=a"))
	})
}

func TestLateUsageGoesToTheWindowThatIsRetained(t *testing.T) {
	r := newRig(t, "failure_mode: local\ndescriptors: [{key: k, rate_limit: {requests_per_unit: 100, unit: month, time_zone: Asia/Tokyo, retain: 35d}}]")
	r.now = time.Date(2040, time.January, 31, 14, 59, 0, 0, time.UTC)
	r.allowed(5, "k=a")
	r.faults["k"] = store.ErrDown
	r.allowed(7, "k=a")
	r.now = r.now.Add(2 * time.Minute)
	r.allowed(3, "k=a")
	r.heal()
	readings, err := r.Usage("d", r.call("k=a").Descriptors, r.now)
	require.NoError(t, err)
	usage := readings[0].Limits[0]
	assert.Equal(t, []float64{12, 3}, []float64{usage.Previous.Used, usage.Current.Used})
}

func TestUsageFromBeforeAnotherReplicasResetIsDropped(t *testing.T) {
	eachLocalLimit(t, "requests_per_unit: 10, unit: year", func(t *testing.T, r *rig) {
		r.faults["k"] = store.ErrDown
		r.allowed(6, "k=a")
		r.own(2, "k=a,rls.settle=1")
		other := newRig(t, "")
		other.counters = r.counters
		other.SetRules(r.Rules())
		r.now = r.now.Add(time.Second)
		_, err := other.Reset(r.call("k=a"), r.now)
		require.NoError(t, err)
		r.heal()
		assert.EqualValues(t, 10, r.left("k=a"))
	})
}

func TestAFullLedgerKeepsTheLongestPeriodsAndCountsWhatItDrops(t *testing.T) {
	dropped := 0
	r := newRig(t, `failure_mode: open
descriptors:
  - {key: minute, rate_limit: {requests_per_unit: 10, unit: minute}}
  - {key: month, rate_limit: {requests_per_unit: 10, unit: month}}`, func(o *engine.Options) {
		o.Counters, o.Dropped = 100, func(ledger.Loss) { dropped++ }
	})
	r.faults["minute"], r.faults["month"] = store.ErrDown, store.ErrDown
	for n := range 100 {
		r.ask(fmt.Sprint("minute=", n))
	}
	for n := range 90 {
		r.ask(fmt.Sprint("month=", n), fmt.Sprint("minute=more", n))
	}
	assert.Equal(t, ledger.Waiting{Counters: 100}, r.Ledger().Waiting())
	assert.Equal(t, 180, dropped)
	r.heal()
	for n := range 90 {
		require.EqualValues(t, 9, r.left(fmt.Sprint("month=", n)))
	}
}

func TestSettlesPastTheBoundOrTheLeaseAreAddedUp(t *testing.T) {
	r := newRig(t, "failure_mode: open\ndescriptors: [{key: k, rate_limit: {requests_per_unit: 1000000, unit: year, lease: 1m}}]")
	r.faults["k"] = store.ErrDown
	const settles = ledger.MaxKept + 10
	for n := range settles {
		r.own(2, fmt.Sprint("k=a,rls.settle=", n)).Release()
		r.requests = nil
	}
	assert.Equal(t, ledger.Waiting{Counters: 1, Settles: ledger.MaxKept}, r.Ledger().Waiting())
	r.now = r.now.Add(time.Hour)
	assert.False(t, r.Ledger().Deliver(r.now))
	assert.Equal(t, ledger.Waiting{Counters: 1}, r.Ledger().Waiting())
	r.heal()
	assert.EqualValues(t, 1_000_000-2*settles, r.left("k=a"))
}

func TestAFloodOfNewKeysDoesNotMakeAReplicaForgetASpentQuota(t *testing.T) {
	r := newRig(t, "failure_mode: local\ndescriptors: [{key: k, rate_limit: {requests_per_unit: 100, unit: month}}]", func(o *engine.Options) { o.Counters = 500 })
	r.own(100, "k=spent")
	for n := range 5000 {
		r.ask(fmt.Sprint("k=", n)).Release()
	}
	r.faults["k"] = store.ErrLate
	assert.Zero(t, r.allowed(1, "k=spent"))
}

func TestARefusalIsRepeatedForATenthOfASecondAndNoLongerThanItsWait(t *testing.T) {
	for _, algorithm := range listAlgorithms {
		r := newRig(t, "descriptors: [{key: k, rate_limit: {requests_per_unit: 100, unit: minute, algorithm: "+algorithm+"}}]",
			func(o *engine.Options) { o.RepeatRefusals = true })
		for range 100 {
			r.now = r.now.Add(time.Millisecond)
			r.ask("k=a")
		}
		first := r.ask("k=a")
		r.requests, r.now = nil, r.now.Add(engine.RefusalLife-time.Microsecond)
		assert.Equal(t, first.Cause.Wait-engine.RefusalLife+time.Microsecond, r.ask("k=a").Cause.Wait, algorithm)
		assert.Empty(t, r.requests, algorithm)

		r.now = r.now.Add(time.Microsecond)
		wait := r.ask("k=a").Cause.Wait
		assert.Len(t, r.requests, 1, algorithm)
		r.now = r.now.Add(wait - time.Millisecond)
		require.Zero(t, r.allowed(1, "k=a"), algorithm)
		r.now = r.now.Add(time.Millisecond)
		assert.Equal(t, 1, r.allowed(1, "k=a"), algorithm)
	}
}

func TestWhatMayPassOrWriteIsNotRepeated(t *testing.T) {
	r := newRig(t, `algorithm: token_bucket
descriptors:
  - {key: k, rate_limit: {requests_per_unit: 1, unit: day}}
  - {key: always, rate_limit: {requests_per_unit: 1, unit: day, charge: always}}`, func(o *engine.Options) { o.RepeatRefusals = true })
	r.allowed(2, "k=a", "always=a")
	for _, descriptors := range [][]string{{"k=b"}, {"k=a", "k=c"}, {"always=a"}, {"k=a,rls.reserve=1"}} {
		r.requests = nil
		r.ask(descriptors...)
		assert.Len(t, r.requests, 1, descriptors)
	}
	_, err := r.Reset(r.call("k=a"), r.now)
	require.NoError(t, err)
	assert.Equal(t, 1, r.allowed(1, "k=a"), "a reset on this replica ends the refusal at once")
}

func TestAGroupOfQuotasHasRoomOnlyAsAWhole(t *testing.T) {
	for _, sharded := range []bool{false, true} {
		r := newRig(t, `algorithm: fixed_window
descriptors:
  - {key: small, quota_mode: true, rate_limit: {requests_per_unit: 2, unit: minute}}
  - {key: large, quota_mode: true, rate_limit: {requests_per_unit: 10, unit: hour}}
  - {key: other, quota_mode: true, rate_limit: {requests_per_unit: 5, unit: day}}`)
		r.sharded = sharded
		call := r.call("small=a", "other=a", "large=a")
		call.Descriptors[0].Group, call.Descriptors[2].Group = 1, 1
		for range 5 {
			require.Equal(t, engine.Allowed, r.decide(call).Code)
		}
		v := r.decide(call)
		assert.Equal(t, "small", v.Cause.Limit.Label())
		assert.Equal(t, time.Minute, v.RetryAfter)
		assert.EqualValues(t, 8, r.left("large=a"))
	}
}

func TestAReceiptOutlivesTheRulesAndIsUndoneIfNobodyGotIt(t *testing.T) {
	r := newRig(t, reservingRules)
	reserve := func() engine.Receipt {
		call := r.costing(40, false, []string{"tokens=a", "places=a"})
		call.Descriptors[0].Phase, call.Descriptors[1].Phase = limits.Reserve, limits.Reserve
		return r.decide(call).Receipt()
	}
	text := reserve().String()
	r.Cancel(reserve(), r.now)
	r.load("descriptors: [{key: other}]")
	receipt, err := engine.ParseReceipt(text)
	require.NoError(t, err)
	r.Settle("d", receipt, []uint64{7, 0}, r.now)
	r.load(reservingRules)
	assert.Equal(t, []float64{93, 2}, []float64{r.left("tokens=a"), r.left("places=a")})

	late := reserve()
	r.now = r.now.Add(time.Hour)
	for range 2 {
		r.Settle("d", late, []uint64{50, 0}, r.now)
	}
	assert.EqualValues(t, 43, r.left("tokens=a"), "past its lease only the excess is charged, once")
}

func TestAReceiptThatIsDamagedIsRefusedOrHarmless(t *testing.T) {
	r := newRig(t, reservingRules)
	call := r.costing(40, false, []string{"tokens=a"})
	call.Descriptors[0].Phase = limits.Reserve
	text, refused := r.decide(call).Receipt().String(), 0
	for i := range len(text) {
		for _, damaged := range []string{text[:i], text[:i] + "A" + text[i+1:], text[:i] + "_" + text[i+1:]} {
			receipt, err := engine.ParseReceipt(damaged)
			if err != nil {
				refused++
				continue
			}
			r.Settle("d", receipt, slices.Repeat([]uint64{50}, len(receipt)), r.now)
			require.False(t, math.IsNaN(r.left("tokens=a")))
		}
	}
	assert.Greater(t, refused, len(text))
}
