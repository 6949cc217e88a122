package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/store"
)

const reservingRules = `
algorithm: token_bucket
failure_mode: local
descriptors:
  - {key: tokens, rate_limit: {requests_per_unit: 100, unit: year}}
  - {key: many, rate_limit: {requests_per_unit: 1000000, unit: year}}
  - {key: pool, rate_limit: {requests_per_unit: 100, unit: year, count_by: []}}
  - {key: places, rate_limit: {algorithm: concurrency, max: 2}}
  - {key: trial, shadow_mode: true, rate_limit: {algorithm: concurrency, max: 1}}
  - {key: login, rate_limit: {requests_per_unit: 1, unit: second, cooldown: [1m, 1h]}}
`

func TestPastTheCapAReserveIsAnOrdinaryCharge(t *testing.T) {
	r := newRig(t, reservingRules)
	for id := range algo.MaxReservations {
		r.own(2, fmt.Sprint("many=a,rls.reserve=", id)).Release()
		r.requests = nil
	}
	v := r.own(10, "many=a,rls.reserve=more")
	assert.Equal(t, engine.Allowed, v.Code)
	assert.False(t, v.Outcomes[0].Reserved)
	r.own(0, "many=a,rls.settle=more")
	r.own(0, fmt.Sprint("many=a,rls.settle=", algo.MaxReservations-1))
	assert.EqualValues(t, 1_000_000-2*algo.MaxReservations-10+2, r.left("many=a"))
}

func TestAResetEndsReservationsAndForgetsOffences(t *testing.T) {
	r := newRig(t, reservingRules)
	r.own(60, "tokens=a,rls.reserve=1", "places=a,rls.reserve=1")
	r.allowed(2, "login=a")
	_, err := r.Reset(r.call("tokens=a", "places=a", "login=a"), r.now)
	require.NoError(t, err)

	r.own(90, "tokens=a,rls.reserve=2", "places=a,rls.reserve=2")
	r.own(0, "tokens=a,rls.settle=1", "places=a,rls.settle=1")
	assert.EqualValues(t, 10, r.left("tokens=a"), "the reset has given the 60 back already")
	assert.EqualValues(t, 1, r.left("places=a"))
	r.ask("login=a")
	assert.Equal(t, time.Minute, r.ask("login=a").RetryAfter)
}

func TestOverridesApplyToReservations(t *testing.T) {
	r := newRig(t, reservingRules)
	r.override("places=a", engine.Override{Amount: 4})
	assert.Equal(t, 4, r.allowed(9, "places=a,rls.reserve=1"))

	r.ask("places=b,rls.reserve=1")
	r.override("places=b", engine.Override{Amount: 0})
	assert.Equal(t, engine.Allowed, r.ask("places=b,rls.settle=1").Code)
	r.SetOverrides(nil)
	assert.EqualValues(t, 2, r.left("places=b"), "a block does not keep a settle from freeing its place")

	r.override("pool=a", engine.Override{Amount: 30})
	assert.Equal(t, engine.Allowed, r.own(30, "pool=a,rls.reserve=1").Code)
	assert.Equal(t, engine.Refused, r.own(1, "pool=a,rls.reserve=2").Code)
	r.own(0, "pool=a,rls.settle=2")
	r.own(5, "pool=a,rls.settle=1")
	assert.EqualValues(t, 25, r.left("pool=a"))
	assert.EqualValues(t, 95, r.left("pool=b"))
}

func TestAShadowCapCountsWhatItWouldHaveAdmitted(t *testing.T) {
	r := newRig(t, reservingRules)
	r.ask("trial=a,rls.reserve=1")
	assert.Equal(t, engine.ShadowRefusal, r.ask("trial=a,rls.reserve=2").Reason)
	r.ask("trial=a,rls.settle=2")
	assert.Equal(t, engine.ShadowRefusal, r.ask("trial=a,rls.reserve=3").Reason)
	r.ask("trial=a,rls.settle=1")
	assert.Empty(t, r.ask("trial=a,rls.reserve=4").Reason)
}

func TestWithoutTheStoreSharesReserveAndPlacesPass(t *testing.T) {
	r := newRig(t, reservingRules)
	r.replicas, r.faults["tokens"], r.faults["places"] = 2, store.ErrDown, store.ErrDown
	assert.Equal(t, engine.Allowed, r.own(40, "tokens=a,rls.reserve=1").Code)
	assert.Equal(t, engine.Refused, r.own(40, "tokens=a,rls.reserve=2").Code)
	assert.Equal(t, engine.Allowed, r.own(10, "tokens=a,rls.settle=1").Code)
	assert.Equal(t, engine.Allowed, r.own(40, "tokens=a,rls.reserve=3").Code)
	assert.Equal(t, 9, r.allowed(9, "places=a,rls.reserve=1"))
}

func TestVacatingFreesOnlyTheCallsOwnPlace(t *testing.T) {
	r := newRig(t, reservingRules)
	r.ask("places=a,rls.reserve=1")
	r.Cancel(r.own(60, "places=a,rls.reserve=1", "tokens=a,rls.reserve=1").Receipt(), r.now)
	assert.EqualValues(t, 1, r.left("places=a"))
	assert.EqualValues(t, 40, r.left("tokens=a"), "the estimate stands")

	r.ask("places=a,rls.settle=1") // Envoy timed out, let the request through, and settles it after all.
	assert.EqualValues(t, 1, r.left("places=a"))
}

func TestACostLargerThanAShareIsNotGivenBackForMoreThanWasRecorded(t *testing.T) {
	const rules = "failure_mode: local\ndescriptors: [{key: k, rate_limit: {requests_per_unit: 10000, unit: day, %s}}]"
	reserve := func(r *rig, id int, used uint64) bool {
		defer r.own(used, fmt.Sprint("k=a,rls.settle=", id))
		return r.own(10_000, fmt.Sprint("k=a,rls.reserve=", id)).Code == engine.Allowed
	}
	refund := func(r *rig, _ int, used uint64) bool {
		defer r.refund(10_000-used, "k=a")
		call := r.call("k=a")
		call.Cost = 10_000
		return r.decide(call).Code == engine.Allowed
	}
	for limit, request := range map[string]func(r *rig, id int, used uint64) bool{
		"algorithm: token_bucket, lease: 1m": reserve, "algorithm: sliding_counter, lease: 1m": reserve, "algorithm: sliding_log": reserve,
		"algorithm: fixed_window, lease: 1m":         reserve,
		"algorithm: sliding_counter, charge: always": refund, "algorithm: token_bucket, charge: always": refund,
	} {
		r := newRig(t, fmt.Sprintf(rules, limit))
		r.replicas, r.faults["k"] = 10, store.ErrDown
		require.True(t, request(r, 1, 0), limit)
		require.True(t, request(r, 2, 8000), "%s: the first used nothing", limit)
		assert.False(t, request(r, 3, 0), limit)
	}
}

func TestTheRefundOfARefusedReserveGivesNothing(t *testing.T) {
	r := newRig(t, reservingRules)
	require.Equal(t, engine.Allowed, r.own(100, "tokens=a,rls.reserve=1").Code)
	require.Equal(t, engine.Refused, r.own(100, "tokens=a,rls.reserve=2").Code)
	r.refund(100, "tokens=a,rls.settle=2")
	assert.Zero(t, r.left("tokens=a"))

	require.Equal(t, engine.Allowed, r.own(80, "pool=others").Code)
	r.override("pool=a", engine.Override{Amount: 10})
	require.Equal(t, engine.Refused, r.own(50, "pool=a,rls.reserve=1").Code)
	r.refund(50, "pool=a")
	assert.EqualValues(t, 20, r.left("pool=others"))
}

func TestALookBesideItsReserveIsNoSecondRequest(t *testing.T) {
	r := newRig(t, reservingRules)
	for _, want := range []engine.Effect{engine.Admitted, engine.Denied} {
		call := r.costing(0, false, []string{"tokens=a", "tokens=a,rls.reserve=1", "tokens=a", "many=a"})
		call.Descriptors[1].Cost = 100
		v := r.decide(call)
		assert.Equal(t, want, v.Outcomes[1].Effect)
		assert.Equal(t, engine.NoEffect, v.Outcomes[0].Effect)
		assert.Equal(t, engine.NoEffect, v.Outcomes[2].Effect)
		assert.Equal(t, want == engine.Admitted, v.Outcomes[3].Effect == engine.Admitted, "a look on another counter counts")
	}
}
