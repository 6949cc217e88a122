package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/ledger"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

func TestABucketsUsageIsKeptOnlyUntilItHasRefilled(t *testing.T) {
	r := newRig(t, "failure_mode: local\ndescriptors: [{key: k, rate_limit: {algorithm: token_bucket, requests_per_unit: 1000000, unit: day}}]")
	r.faults["k"] = store.ErrDown
	for range 1000 {
		r.requests, r.now = nil, r.now.Add(100*time.Millisecond)
		r.ask("k=a").Release()
	}
	assert.Len(t, r.requests[0].Ops, 1)
	r.heal()
	assert.EqualValues(t, 999_999, r.left("k=a"))
}

func TestACounterWithManyParcelsIsDeliveredInSmallRequests(t *testing.T) {
	r := newRig(t, "failure_mode: open\ndescriptors: [{key: k, rate_limit: {algorithm: sliding_counter, requests_per_unit: 10000, unit: hour}}]")
	r.faults["k"], r.now = store.ErrDown, start.Add(30*time.Minute)
	r.ask("k=a")
	charge := r.requests[0].Ops[0]
	for n := range 999 { // as when settles that have waited too long come between calls
		r.Ledger().Add(&charge, store.Instant(r.now.Add(-time.Duration(n%2)*10*time.Minute)))
	}
	clear(r.faults)
	r.before = func(request store.Request) { require.Less(t, len(request.Ops), 300) }
	r.ask("k=a")
	for tries := 0; !r.Ledger().Deliver(r.now); tries++ {
		require.Less(t, tries, 10)
	}
	assert.Zero(t, r.Ledger().Waiting())
	assert.EqualValues(t, 10_000-1001, r.left("k=a"))
}

func TestAReceiptThatWaitsPastItsLeaseStillChargesTheExcess(t *testing.T) {
	for _, outage := range []time.Duration{time.Second, 7 * time.Minute, time.Hour} {
		r := newRig(t, reservingRules)
		call := r.costing(10, false, []string{"tokens=a"})
		call.Descriptors[0].Phase = limits.Reserve
		receipt := r.decide(call).Receipt()
		r.faults["tokens"], r.now = store.ErrDown, r.now.Add(5*time.Minute)
		r.Settle("d", receipt, []uint64{60}, r.now)
		r.now = r.now.Add(outage)
		r.heal()
		assert.EqualValues(t, 40, r.left("tokens=a"), outage)
	}
}

func TestUsageThatAFailedResetDropsCountsAsLost(t *testing.T) {
	dropped := 0
	r := newRig(t, reservingRules, func(o *engine.Options) { o.Dropped = func(ledger.Loss) { dropped++ } })
	for _, fault := range []error{store.ErrDown, nil} {
		r.faults["tokens"] = store.ErrDown
		require.Equal(t, 6, r.allowed(6, "tokens=a"))
		r.faults["tokens"] = fault
		_, err := r.Reset(r.call("tokens=a"), r.now)
		require.ErrorIs(t, err, fault)
		assert.Equal(t, 1, dropped)
	}
}

func TestACapThatWasRefusingLongAgoDoesNotRefuseInAStall(t *testing.T) {
	r := newRig(t, reservingRules)
	for id := range 3 {
		r.ask(fmt.Sprint("places=a,rls.reserve=", id))
	}
	r.faults["places"] = store.ErrLate
	require.Equal(t, engine.Refused, r.ask("places=a,rls.reserve=3").Code)
	r.now = r.now.Add(limits.DefaultLease + time.Minute)
	assert.Equal(t, engine.Allowed, r.ask("places=a,rls.reserve=4").Code)
}
