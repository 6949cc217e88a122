package engine_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/membackend"
	"envoy-rls/internal/store"
)

const (
	live    = "{name: live, requests_per_unit: 10, unit: day}"
	cooling = "{name: live, requests_per_unit: 10, unit: day, cooldown: 48h}"
	trial   = "{name: trial, requests_per_unit: 2, unit: day, shadow_mode: true}"
)

func listOf(algorithm, limits string) string {
	return "algorithm: " + algorithm + "\ndescriptors: [{key: k, rate_limits: [" + limits + "]}]"
}

var listAlgorithms = []string{"token_bucket", "sliding_counter", "sliding_log", "fixed_window"}

func TestEditingShadowLimitsKeepsAnEnforcedLimitsUsage(t *testing.T) {
	for _, algorithm := range listAlgorithms {
		r := newRig(t, listOf(algorithm, live))
		for i, limits := range []string{live, trial + "," + live, live + "," + trial, live, trial + "," + live} {
			r.load(listOf(algorithm, limits))
			assert.InDelta(t, 10-2*i, r.left("k=a"), 0, "%s: %s", algorithm, limits)
			require.Equal(t, 2, r.allowed(2, "k=a"))
		}
		assert.Zero(t, r.allowed(1, "k=a"))
	}
}

func TestAShadowLimitOfAnotherRuleSpendsNothingOfAnEnforcedOne(t *testing.T) {
	r := newRig(t, `descriptors:
  - {key: k, rate_limit: {requests_per_unit: 10, unit: day}}
  - {key: path, descriptors: [{key: k, shadow_mode: true, rate_limit: {requests_per_unit: 2, unit: day, count_by: [k]}}]}`)
	assert.Equal(t, 10, r.allowed(50, "k=a", "path=x,k=a"))
}

// storedBehindAShadow returns counters as release 07d6e28 leaves them where live follows a shadow: with live's in second place.
func storedBehindAShadow(t *testing.T, algorithm string, calls int) *membackend.Backend {
	stored := newRig(t, listOf(algorithm, "{name: first, requests_per_unit: 99, unit: day},"+cooling))
	stored.allowed(calls, "k=a")
	first := stored.requests[0].Ops[0]
	first.Kind = store.Clear
	stored.counters.Do(store.Request{Ops: []store.Op{first}, Now: start}, make([]store.Result, 1))
	return stored.counters
}

func TestUsageStoredBehindAShadowIsMovedOnce(t *testing.T) {
	for _, algorithm := range listAlgorithms {
		counters := storedBehindAShadow(t, algorithm, 6)
		for i, limits := range []string{trial + "," + live, trial + "," + live, live} {
			replica := newRig(t, listOf(algorithm, limits))
			replica.counters = counters
			assert.EqualValues(t, 3-i, replica.ask("k=a").Statuses[0].Shown.Left, algorithm)
		}
	}
}

func TestACooldownStoredBehindAShadowIsMoved(t *testing.T) {
	r := newRig(t, listOf("token_bucket", trial+","+cooling))
	r.counters = storedBehindAShadow(t, "token_bucket", 11)
	r.now = r.now.Add(30 * time.Hour)
	assert.Equal(t, 18*time.Hour, r.ask("k=a").RetryAfter)
}

func TestALimitBehindAShadowLeavesAnotherRulesCounterAlone(t *testing.T) {
	const limit = "requests_per_unit: 10, unit: day, count_by: []"
	for _, other := range []string{"{name: first, " + limit + "}, {name: live, " + limit + "}", "{name: live, shadow_mode: true, " + limit + "}, {name: x, " + limit + "}"} {
		for _, own := range []string{"{name: live, " + limit + "}", "{name: trial, shadow_mode: true, " + limit + "}, {name: live, " + limit + "}"} {
			r := newRig(t, "descriptors: [{key: a, rate_limits: ["+own+"]}, {key: b, rate_limits: ["+other+"]}]")
			r.allowed(4, "b=1")
			_, err := r.Reset(r.call("a=1"), r.now)
			require.NoError(t, err)
			v, err := r.Inspect(r.call("b=1"), r.now)
			require.NoError(t, err)
			reset, err := r.Inspect(r.call("a=1"), r.now)
			require.NoError(t, err)
			for _, o := range v.Outcomes {
				if !slices.ContainsFunc(reset.Outcomes, func(shared engine.Outcome) bool { return shared.Counter == o.Counter }) {
					assert.EqualValues(t, 6, o.Left, "%s beside %s", other, own)
				}
			}
		}
	}
}

func TestAResetLeavesAListsOtherCounterAlone(t *testing.T) {
	const limit = "requests_per_unit: 10, unit: day"
	r := newRig(t, `descriptors:
  - {key: k, value: x, rate_limit: {name: live, `+limit+`, count_by: []}}
  - {key: j, rate_limits: [{name: first, `+limit+`, count_by: []}, {name: live, `+limit+`, count_by: []}]}`)
	r.allowed(4, "j=1")
	_, err := r.Reset(r.call("k=x"), r.now)
	require.NoError(t, err)
	assert.Equal(t, 6, r.allowed(20, "j=1"))
}
