package limits_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/limits"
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

func (r *rig) override(descriptor string, overrides ...limits.Override) {
	for i := range overrides {
		overrides[i].Descriptor = limits.DescriptorID("d", entriesOf(r.t, descriptor))
		overrides[i].Until = r.now.Add(time.Minute)
	}
	r.SetOverrides(overrides)
}

func TestAnOverrideChangesOneDescriptorUntilItLapses(t *testing.T) {
	r := newRig(t, operatorRules)
	r.override("user=a", limits.Override{Amount: 40})
	assert.Equal(t, 19, r.allowed(19, "user=a"), "the burst grows in proportion")
	assert.Equal(t, 5, r.allowed(19, "user=b"))
	r.now = r.now.Add(time.Minute)
	assert.Equal(t, 0, r.allowed(1, "user=a"), "what was used under the override still counts")
}

func TestAnOverrideCanLiftOrCloseALimit(t *testing.T) {
	r := newRig(t, operatorRules)
	r.override("user=a", limits.Override{Unlimited: true})
	assert.Equal(t, 50, r.allowed(50, "user=a"))
	r.override("user=a", limits.Override{Amount: 0})
	assert.Equal(t, 0, r.allowed(50, "user=a"))
	r.override("log=a", limits.Override{Amount: 20_000})
	assert.Equal(t, 50, r.allowed(50, "log=a"), "more than a log can hold")
	r.SetOverrides(nil)
	assert.Equal(t, 5, r.allowed(50, "user=a"))
}

func TestAnOverrideThatNamesALimitBeatsOneThatDoesNot(t *testing.T) {
	named, general := limits.Override{Limit: "year", Amount: 7}, limits.Override{Unlimited: true}
	for _, overrides := range [][]limits.Override{{named, general}, {general, named}} {
		r := newRig(t, operatorRules)
		r.override("plan=a", overrides...)
		assert.Equal(t, 7, r.allowed(50, "plan=a"))
	}
}

func TestInspectChangesNothingAndResetClearsUsageAndCooldown(t *testing.T) {
	r := newRig(t, operatorRules)
	require.Equal(t, 5, r.allowed(5, "user=a"))
	assert.Zero(t, r.left("user=a"))
	assert.Equal(t, limits.OverLimit, r.ask("user=a").Reason, "reading started no cooldown")
	assert.Equal(t, limits.Cooldown, r.ask("user=a").Reason)

	_, err := r.Reset(r.call("user=a"), r.now)
	require.NoError(t, err)
	assert.Equal(t, 5, r.allowed(50, "user=a"))
}

func TestResetClearsACounterThatAnOverrideHasSetAside(t *testing.T) {
	for _, o := range []limits.Override{{Unlimited: true}, {Amount: 0}} {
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
	r.faults["user"] = limits.ErrDown
	require.Equal(t, 5, r.allowed(50, "user=a"))
	_, err := r.Reset(r.call("user=a"), r.now)
	assert.ErrorIs(t, err, limits.ErrDown)
	assert.Equal(t, 5, r.allowed(50, "user=a"))
}
