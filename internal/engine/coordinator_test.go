package engine_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/membackend"
	"envoy-rls/internal/store"
)

const splitRules = `
algorithm: token_bucket
descriptors:
  - {key: ample, rate_limit: {requests_per_unit: 1000, unit: day}}
  - {key: scarce, rate_limit: {requests_per_unit: 1, unit: day}}
`

func TestASplitCallThatPassesTakesOneStep(t *testing.T) {
	r := newRig(t, splitRules)
	r.sharded = true
	for i := range 50 {
		require.Equal(t, 1, r.allowed(1, "ample=a", "scarce="+strconv.Itoa(i)))
	}
	assert.Len(t, r.requests, 50)
}

func TestASplitCallThatLosesARaceIsUndone(t *testing.T) {
	for _, peeks := range []bool{false, true} {
		r := newRig(t, splitRules)
		r.sharded = true
		require.Equal(t, 5, r.allowed(5, "ample=a"))
		if peeks { // Leave the counter with room, and distrusted.
			require.Equal(t, 1, r.allowed(2, "ample=b", "scarce=a"))
			reset := r.requests[len(r.requests)-1].Ops[1] // by another replica
			reset.Kind = store.Clear
			r.counters.Do(store.Request{Ops: []store.Op{reset}, Now: r.now}, make([]store.Result, 1))
		}
		r.requests = nil
		r.before = func(request store.Request) {
			if request.Ops[0].Kind == store.Take { // A rival comes just before the charge.
				r.counters.Do(store.Request{Ops: request.Ops[1:], Now: r.now}, make([]store.Result, 1))
			}
		}
		v := r.ask("ample=a", "scarce=a")
		r.before = nil
		assert.Equal(t, peeks, r.requests[0].Ops[0].Kind == store.Peek)
		assert.Equal(t, engine.Refused, v.Code)
		assert.EqualValues(t, 995, v.Statuses[0].Shown.Remaining())
		assert.Equal(t, []engine.Effect{engine.NoEffect, engine.Denied}, []engine.Effect{v.Outcomes[0].Effect, v.Outcomes[1].Effect})

		r.refund(1, "ample=a")
		assert.InDelta(t, 995, r.left("ample=a"), 0, "nor does its refund give anything back")
	}
}

func TestAFloodOfRefusedSplitCallsHoldsNoBudget(t *testing.T) {
	r := newRig(t, splitRules)
	r.sharded = true
	require.Equal(t, 1, r.allowed(2, "ample=a", "scarce=a"))
	oversized := r.call("ample=a", "scarce=b")
	oversized.Cost = 500
	r.requests = nil
	for range 10 {
		require.Zero(t, r.allowed(1, "ample=a", "scarce=a"))
		require.Equal(t, engine.Refused, r.decide(oversized).Code)
	}
	assert.Len(t, r.requests, 20, "one step each")
	for _, request := range r.requests {
		assert.True(t, request.Ops[0].Kind == store.Peek || request.Others.Refused)
	}
}

// Each call comes while all the earlier ones are still waiting for the store.
func TestABurstFromANewClientHoldsLittleOfASharedBudget(t *testing.T) {
	r := newRig(t, splitRules)
	r.sharded = true
	waiting, charges := 0, 0
	r.before = func(request store.Request) {
		if request.Ops[0].Kind == store.Take && !request.Others.Refused && waiting < 100 {
			charges++
		}
		if waiting++; waiting < 100 {
			r.ask("ample=a", "scarce=a")
		}
	}
	r.ask("ample=a", "scarce=a")
	assert.Equal(t, 1, charges)
	assert.InDelta(t, 999, r.left("ample=a"), 0)
}

func TestACostThatIsKnownNotToFitIsNotBetOn(t *testing.T) {
	r := newRig(t, splitRules+"  - {key: user, rate_limit: {requests_per_unit: 100, unit: day}}")
	r.sharded = true
	call := r.call("ample=a", "user=a")
	call.Cost = 51
	require.Equal(t, engine.Allowed, r.decide(call).Code)
	r.requests, call.Cost = nil, 99
	require.Equal(t, engine.Refused, r.decide(call).Code)
	assert.Equal(t, store.Peek, r.requests[0].Ops[0].Kind)
}

func TestAClientThatWaitedForRetryAfterIsChargedInOneStep(t *testing.T) {
	r := newRig(t, splitRules)
	r.sharded = true
	require.Equal(t, 1, r.allowed(1, "ample=a", "scarce=a"))
	r.now = r.now.Add(time.Minute / 7)
	r.now = r.now.Add(r.ask("ample=a", "scarce=a").RetryAfter)
	r.requests = nil
	require.Equal(t, 1, r.allowed(1, "ample=a", "scarce=a"))
	assert.Equal(t, store.Take, r.requests[len(r.requests)-1].Ops[0].Kind)
	assert.Len(t, r.requests, 1)
}

func TestStopAtDebt(t *testing.T) {
	const rules = "descriptors: [{key: k, rate_limit: {requests_per_unit: %d, unit: day}}, {key: site, rate_limit: {requests_per_unit: 1000, unit: day}}]"
	r := newRig(t, fmt.Sprintf(rules, 10), func(o *engine.Options) { o.StopAtDebt = true })
	require.Equal(t, 10, r.allowed(100, "k=a", "site=s"))
	assert.InDelta(t, -1, r.left("k=a"), 0, "the call that crossed the limit is the last to be charged")
	assert.InDelta(t, 900, r.left("site=s"), 0, "the call's other limits are charged as ever")

	r.load(fmt.Sprintf(rules, 20))
	assert.Equal(t, 9, r.allowed(100, "k=a"))
	r.own(1000, "k=a")
	r.refund(1000, "k=a")
	assert.InDelta(t, -1, r.left("k=a"), 0, "not even the first refund of an own cost creates budget")
	r.refund(6, "k=a")
	assert.Equal(t, 5, r.allowed(5, "k=a"))
	for range 100 {
		require.Zero(t, r.allowed(3, "k=a"))
		r.refund(3, "k=a")
	}
	assert.Zero(t, r.left("k=a"), "where refunds are in use, refused calls are charged")
}

func BenchmarkDecide(b *testing.B) {
	e := engine.New(engine.Options{Store: membackend.New(100, nil)})
	e.SetRules(configtest.Rules(b, "rules.yaml", "domain: d\n"+splitRules))
	call := &limits.Call{Domain: "d", Descriptors: []limits.Descriptor{{Entries: []limits.Entry{{Key: "ample", Value: "a"}}}}}
	b.ReportAllocs()
	for b.Loop() {
		e.Decide(call, start).Release()
	}
}
