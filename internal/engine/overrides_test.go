package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/store"
)

const operatorRules = `
algorithm: token_bucket
failure_mode: local
descriptors:
  - {key: user, rate_limit: {requests_per_unit: 10, unit: year, burst: 5, cooldown: 1h}}
  - {key: log, rate_limit: {requests_per_unit: 1, unit: year, algorithm: sliding_log}}
  - key: plan
    rate_limits:
      - {name: month, requests_per_unit: 2, unit: month}
      - {name: year, requests_per_unit: 4, unit: year}
`

func (r *rig) override(descriptor string, overrides ...engine.Override) {
	for i := range overrides {
		overrides[i].Descriptor = limits.IdentifyDescriptor("d", entriesOf(r.t, descriptor))
		overrides[i].Domain, overrides[i].Entries = "d", entriesOf(r.t, descriptor)
		overrides[i].Until = r.now.Add(time.Minute)
	}
	r.SetOverrides(overrides)
}

func TestAnOverrideChangesOneDescriptorUntilItLapses(t *testing.T) {
	r := newRig(t, operatorRules)
	r.override("user=a", engine.Override{Amount: 40})
	assert.Equal(t, 19, r.allowed(19, "user=a"), "the burst grows in proportion")
	assert.Equal(t, 5, r.allowed(19, "user=b"))
	r.now = r.now.Add(time.Minute)
	assert.Equal(t, 0, r.allowed(1, "user=a"), "what was used under the override still counts")
}

func TestAnOverrideCanLiftOrCloseALimit(t *testing.T) {
	r := newRig(t, operatorRules)
	r.override("user=a", engine.Override{Unlimited: true})
	assert.Equal(t, 50, r.allowed(50, "user=a"))
	r.override("user=a", engine.Override{Amount: 0})
	assert.Equal(t, 0, r.allowed(50, "user=a"))
	r.override("log=a", engine.Override{Amount: 20_000})
	assert.Equal(t, 50, r.allowed(50, "log=a"), "more than a log can hold")
	r.SetOverrides(nil)
	assert.Equal(t, 5, r.allowed(50, "user=a"))
}

func TestOfTwoOverridesTheLaterWins(t *testing.T) {
	for want, sequences := range map[int][][2]uint64{7: {{2, 1}, {0, 0}}, 50: {{1, 2}, {0, 1}}} {
		for _, s := range sequences {
			r := newRig(t, operatorRules)
			r.override("plan=a", engine.Override{Limit: "year", Amount: 7, Sequence: s[0]}, engine.Override{Unlimited: true, Sequence: s[1]})
			assert.Equal(t, want, r.allowed(50, "plan=a"), s)
		}
	}
}

func TestALiftedQuotaHasRoom(t *testing.T) {
	for _, allQuotas := range []bool{false, true} {
		r := newRig(t, fmt.Sprintf(`descriptors:
  - {key: spent, quota_mode: %[1]t, rate_limit: {requests_per_unit: 0, unit: day}}
  - {key: spare, quota_mode: %[1]t, rate_limit: {requests_per_unit: 10, unit: day}}`, !allQuotas), func(o *engine.Options) { o.Quota = allQuotas })
		r.override("spare=a", engine.Override{Unlimited: true})
		assert.Equal(t, 50, r.allowed(50, "spent=a", "spare=a"))
		assert.Equal(t, 10, r.allowed(50, "spent=a", "spare=b"))
	}
}

// eachSharedCounter runs a test in which the two descriptors share a limit of 20 a day.
func eachSharedCounter(t *testing.T, test func(t *testing.T, r *rig, a, b string)) {
	for _, algorithm := range []string{"token_bucket", "sliding_counter", "sliding_log", "fixed_window", "fixed_window, charge: always"} {
		limit := "rate_limit: {requests_per_unit: 20, unit: day, algorithm: " + algorithm
		for name, c := range map[string]struct{ rules, a, b string }{
			"share_threshold": {"{key: k, value: '*', share_threshold: true, " + limit + "}}", "k=a", "k=b"},
			"count_by":        {"{key: k, " + limit + ", count_by: []}}", "k=a", "k=b"},
			"two rules":       {"{key: k, " + limit + "}}, {key: via, value: x, descriptors: [{key: k, " + limit + ", count_by: [k]}}]}", "k=a", "via=x,k=a"},
		} {
			t.Run(algorithm+"/"+name, func(t *testing.T) { test(t, newRig(t, "descriptors: ["+c.rules+"]"), c.a, c.b) })
		}
	}
}

func TestARaiseIsForAllWhoShareTheCounter(t *testing.T) {
	eachSharedCounter(t, func(t *testing.T, r *rig, a, b string) {
		require.Equal(t, 20, r.allowed(20, b))
		r.override(a, engine.Override{Amount: 50})
		assert.Equal(t, 10, r.allowed(10, a))
		assert.Equal(t, 20, r.allowed(50, b))
		assert.Zero(t, r.allowed(50, a))
	})
}

func TestARaiseWhoseValuesAreHiddenReachesTheSharers(t *testing.T) {
	eachSharedCounter(t, func(t *testing.T, r *rig, a, b string) {
		o := engine.Override{Domain: "d", Entries: entriesOf(t, a), Amount: 50, Until: r.now.Add(time.Hour)}
		raised := engine.Raises(r.Rules(), table.View{}, &o)
		require.Len(t, raised, 1)
		for counter, sharers := range raised {
			assert.Len(t, sharers, 1)
			o.Domain, o.Entries, o.Raises = "", nil, []limits.CounterID{counter}
		}
		r.SetOverrides([]engine.Override{o})
		assert.Equal(t, 50, r.allowed(99, b))
	})
}

func TestALowerAmountAZeroAndUnlimitedLeaveTheOthersAlone(t *testing.T) {
	for admitted, o := range map[int]engine.Override{3: {Amount: 3}, 0: {Amount: 0}, 99: {Unlimited: true}} {
		eachSharedCounter(t, func(t *testing.T, r *rig, a, b string) {
			r.override(a, o)
			require.Equal(t, admitted, r.allowed(99, a))
			for range 5 {
				if r.own(2, a).Code == engine.Refused {
					r.refund(2, a)
				}
			}
			assert.Equal(t, 20-admitted%99, r.allowed(99, b), "%+v", o)
		})
	}
}

func TestALowerAmountOnASharedBucketHasItsOwnRate(t *testing.T) {
	r := newRig(t, "descriptors: [{key: k, rate_limit: {algorithm: token_bucket, requests_per_unit: 60, unit: minute, count_by: []}}]")
	r.override("k=a", engine.Override{Amount: 6})
	require.Equal(t, 6, r.allowed(99, "k=a"))
	require.Equal(t, 54, r.allowed(99, "k=b"))
	r.now = r.now.Add(30 * time.Second)
	v := r.ask("k=a")
	assert.EqualValues(t, 6, v.Statuses[0].Shown.Limit.Amount)
	assert.Equal(t, []engine.Effect{engine.Admitted, engine.NoEffect}, []engine.Effect{v.Outcomes[0].Effect, v.Outcomes[1].Effect}, "it is one request")
	assert.Equal(t, 2, r.allowed(99, "k=a"))
	assert.Equal(t, 27, r.allowed(99, "k=b"))
}

func TestALowerAmountKeepsTheUsageThatFollowsAClientBetweenPlans(t *testing.T) {
	const limit = "descriptors: [{key: k, rate_limit: {requests_per_unit: 20, unit: day, count_by: [k]}}]"
	r := newRig(t, "descriptors: [{key: plan, value: free, "+limit+"}, {key: plan, value: pro, "+limit+"}]")
	require.Equal(t, 8, r.allowed(8, "plan=pro,k=a"))
	r.override("plan=pro,k=a", engine.Override{Amount: 10})
	assert.Equal(t, 2, r.allowed(99, "plan=pro,k=a"))
	assert.Equal(t, 10, r.allowed(99, "plan=free,k=a"))
}

func TestALowerAmountOnASharedQuotaNeedsRoomInBoth(t *testing.T) {
	r := newRig(t, `algorithm: fixed_window
descriptors:
  - {key: k, quota_mode: true, rate_limit: {requests_per_unit: 20, unit: day, count_by: []}}
  - {key: spare, quota_mode: true, rate_limit: {requests_per_unit: 5, unit: day}}`)
	r.override("k=a", engine.Override{Amount: 3})
	assert.Equal(t, 3, r.allowed(99, "k=a"))
	for _, request := range r.requests {
		assert.NotEqual(t, store.Undo, request.Ops[0].Kind, "a refused call held the others' budget")
	}
	assert.Equal(t, 5, r.allowed(99, "k=a", "spare=a"))
	assert.Equal(t, 17, r.allowed(99, "k=b"))
}

func TestALowerAmountLosesNoReportThatItHasRoomFor(t *testing.T) {
	r := newRig(t, "descriptors: [{key: k, rate_limit: {algorithm: token_bucket, requests_per_unit: 1000, unit: day, count_by: []}}]")
	r.own(950, "k=b")
	r.override("k=a", engine.Override{Amount: 900})
	require.Equal(t, engine.Allowed, r.own(0, "k=a").Code)
	r.own(100, "k=a")
	assert.InDelta(t, -50, r.left("k=b"), 0)
	assert.Equal(t, engine.Refused, r.own(0, "k=a").Code)
}

func TestAnAmountInAPoolOfZeroIsTheDescriptorsOwn(t *testing.T) {
	r := newRig(t, "descriptors: [{key: k, rate_limit: {requests_per_unit: 0, unit: day, count_by: []}}]")
	r.override("k=a", engine.Override{Amount: 10})
	assert.Zero(t, r.allowed(50, "k=b"))
	assert.Equal(t, 10, r.allowed(50, "k=a"))
}

func TestInspectChangesNothingAndResetClearsUsageAndCooldown(t *testing.T) {
	r := newRig(t, operatorRules)
	require.Equal(t, 5, r.allowed(5, "user=a"))
	assert.Zero(t, r.left("user=a"))
	assert.Equal(t, engine.OverLimit, r.ask("user=a").Reason, "reading started no cooldown")
	assert.Equal(t, engine.Cooldown, r.ask("user=a").Reason)

	_, err := r.Reset(r.call("user=a"), r.now)
	require.NoError(t, err)
	assert.Equal(t, 5, r.allowed(50, "user=a"))
}

func TestResetClearsACounterThatAnOverrideHasSetAside(t *testing.T) {
	for _, o := range []engine.Override{{Unlimited: true}, {Amount: 0}} {
		r := newRig(t, operatorRules)
		require.Equal(t, 5, r.allowed(50, "user=a"))
		r.override("user=a", o)
		_, err := r.Reset(r.call("user=a"), r.now)
		require.NoError(t, err)
		r.SetOverrides(nil)
		assert.Equal(t, 5, r.allowed(50, "user=a"), "%+v", o)
	}
}

func TestResetReportsAFailureAndClearsTheLocalShare(t *testing.T) {
	r := newRig(t, operatorRules)
	r.faults["user"] = store.ErrDown
	require.Equal(t, 5, r.allowed(50, "user=a"))
	_, err := r.Reset(r.call("user=a"), r.now)
	assert.ErrorIs(t, err, store.ErrDown)
	assert.Equal(t, 5, r.allowed(50, "user=a"))
}
