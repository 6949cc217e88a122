package engine_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/config/tablefile"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
)

const plans = `
failure_mode: local
descriptors:
  - {key: c, rate_limit: {name: day, requests_per_unit: 2, unit: day}}
  - {key: c, table: t, rate_limit: {name: day, requests_per_unit: 4, unit: day}}
  - {key: c, table: t, group: Pro, rate_limit: {name: day, requests_per_unit: 6, unit: day}}
  - {key: c, value: exact, rate_limit: {name: day, requests_per_unit: 1, unit: day}}
  - {key: c, cidr: 10.0.0.0/8, rate_limit: {name: day, requests_per_unit: 3, unit: day}}
`

// fill puts CSV in force as the table "t".
func (r *rig) fill(csv string) {
	rows := tablefile.Read("t.csv", strings.NewReader(csv), tablefile.Format{}).Table
	require.NotNil(r.t, rows)
	r.SetTables(table.Set{}.With("t", rows))
}

func TestATableComesAfterExactValuesAndBeforeRanges(t *testing.T) {
	r := newRig(t, plans)
	r.fill("value,group\nexact,pro\npro,pro\nother,team\n10.1.0.0/16,pro")
	for value, want := range map[string]int{"exact": 1, "pro": 6, "other": 4, "nobody": 2, "10.1.0.1": 6, "10.1.0.2": 6, "10.2.0.1": 3} {
		assert.Equal(t, want, r.allowed(9, "c="+value), value)
	}
}

func TestUsageFollowsAValueFromRowToRow(t *testing.T) {
	r := newRig(t, "charge: allowed\nalgorithm: fixed_window"+plans)
	assert.Equal(t, 2, r.allowed(9, "c=a"))
	r.fill("value,group\na,pro")
	assert.Equal(t, 4, r.allowed(9, "c=a"))
	r.fill("value,group,DAY,expires\na,pro,20,2040-01-01T01:00:00Z")
	assert.Equal(t, 9, r.allowed(9, "c=a"))
	assert.Equal(t, limits.ByRow, r.ask("c=a").Statuses[0].Shown.Limit.SetBy())

	r.now = r.now.Add(time.Hour)
	v := r.ask("c=a")
	assert.NotEqual(t, engine.Allowed, v.Code)
	assert.Empty(t, v.Cause.Limit.SetBy())
}

func TestARowReplacesAmountsBelowItsRuleAndTheirBursts(t *testing.T) {
	r := newRig(t, `
algorithm: token_bucket
descriptors:
  - key: c
    table: t
    descriptors:
      - {key: path, rate_limit: {name: path, requests_per_unit: 10, unit: day, burst: 2}}
      - {key: pool, rate_limit: {name: pool, requests_per_unit: 2, unit: day, count_by: [pool]}}
      - {key: trial, shadow_mode: true, rate_limit: {name: path, requests_per_unit: 1, unit: day}}
`)
	r.fill("value,path,pool\nbig,30,5\nplain\nplain2\nnone,0")
	assert.Equal(t, 6, r.allowed(9, "c=big,path=/"))
	assert.Equal(t, 2, r.allowed(9, "c=plain,path=/"))
	assert.Equal(t, 0, r.allowed(9, "c=none,path=/"))
	assert.Equal(t, 9, r.allowed(9, "c=none,trial=1"), "a shadow stays one")

	assert.Equal(t, 5, r.allowed(9, "c=big,pool=1"), "an amount of its own is a counter of its own")
	assert.Equal(t, 2, r.allowed(9, "c=plain,pool=1"))
	assert.Equal(t, 0, r.allowed(9, "c=plain2,pool=1"))
}

func TestAnUnlimitedRowCountsAndNeverRefuses(t *testing.T) {
	r := newRig(t, strings.Replace(plans, "local", "closed", 1))
	r.fill("value,day\na,unlimited")
	assert.Equal(t, 9, r.allowed(9, "c=a"))
	assert.InDelta(t, limits.MaxAmount-9, r.left("c=a"), 0)
	r.faults["c"] = assert.AnError
	assert.Equal(t, 1, r.allowed(1, "c=a"))
}

func TestAnOverrideBeatsARow(t *testing.T) {
	for _, amount := range []string{"0", "1", "8", "unlimited", ""} {
		r := newRig(t, plans)
		r.fill("value,day\na," + amount)
		r.override("c=a", engine.Override{Amount: 5})
		assert.Equal(t, 5, r.allowed(9, "c=a"), amount)
		assert.Equal(t, limits.ByOverride, r.ask("c=a").Cause.Limit.SetBy(), amount)
	}
}

func TestFailureModesAnswerForAnUnreadTable(t *testing.T) {
	for mode, want := range map[string]int{"local": 6, "open": 9, "closed": 0, "error": 0} {
		r := newRig(t, strings.Replace(plans, "local", mode, 1))
		r.SetTables(table.Set{}.With("t", nil))
		assert.Equal(t, want, r.allowed(9, "c=a"), mode)
		assert.Empty(t, r.requests, mode)
		assert.Equal(t, 1, r.allowed(9, "c=exact"), "%s: no row could change its rule", mode)

		_, err := r.Inspect(r.call("c=a"), r.now)
		assert.ErrorIs(t, err, engine.ErrUnread)
	}
}

func TestWithoutTheStoreAShareIsOfTheRowsAmount(t *testing.T) {
	r := newRig(t, plans)
	r.fill("value,day\na,16")
	r.replicas, r.faults["c"] = 2, assert.AnError
	assert.Equal(t, 8, r.allowed(20, "c=a"))
}

func TestARowOfZeroStopsNeitherASettleNorAReset(t *testing.T) {
	for _, ruleAmount := range []string{"0", "50"} {
		r := newRig(t, `descriptors: [{key: c, table: t, rate_limits: [
  {name: day, requests_per_unit: `+ruleAmount+`, unit: day}, {name: places, algorithm: concurrency, max: 2}]}]`)
		const open, blocked = "value,day,places\na,100,1", "value,day,places\na,0,0"
		r.fill(open)
		require.Equal(t, engine.Allowed, r.own(10, "c=a,rls.reserve=1").Code)
		r.fill(blocked)
		r.own(100, "c=a,rls.settle=1")
		r.fill(open)
		v := r.own(0, "c=a")
		assert.EqualValues(t, 0, v.Outcomes[0].Left, "the cost is charged")
		assert.EqualValues(t, 1, v.Outcomes[1].Left, "the place is free")

		r.fill(blocked)
		_, err := r.Reset(r.call("c=a"), r.now)
		require.NoError(t, err)
		r.fill(open)
		assert.EqualValues(t, 100, r.own(0, "c=a").Outcomes[0].Left)
	}
}

func TestARowThatHasLeftItsPoolSharesNothing(t *testing.T) {
	r := newRig(t, "descriptors: [{key: c, table: t, rate_limit: {name: day, requests_per_unit: 100, unit: day, count_by: []}}]")
	r.fill("value,day\na,50\nb,")
	require.Equal(t, 40, r.allowed(40, "c=a"))
	assert.False(t, r.own(0, "c=a").Outcomes[0].Limit.Shared())
	assert.True(t, r.own(0, "c=b").Outcomes[0].Limit.Shared())

	r.override("c=a", engine.Override{Amount: 45})
	assert.Equal(t, 5, r.allowed(20, "c=a"), "a lower amount keeps the usage")
}

func TestASettleReachesThePlanThatItsReserveHad(t *testing.T) {
	const rules = `algorithm: fixed_window
descriptors:
  - {key: c, table: t, group: pro, rate_limits: [{name: day, requests_per_unit: 100, unit: day}, {name: places, algorithm: concurrency, max: 2}]}
  - {key: c, table: t, group: pool, rate_limit: {name: day, requests_per_unit: 100, unit: day, count_by: []}}
  - {key: c, table: t, group: blocked, rate_limit: {requests_per_unit: 0, unit: second}}
  - {key: c, table: t, group: staff, exempt: true}
  - {key: c, table: t, group: free, rate_limit: {name: hour, requests_per_unit: 100, unit: hour}}`
	for _, before := range []string{"pro,", "pool,", "pool,100"} {
		for _, after := range []string{"a,blocked,", "a,staff,", "a,free,", "a,pro,50", "a,pool,", "b,pro,"} {
			r := newRig(t, rules)
			r.fill("value,group,day\na," + before)
			r.own(60, "c=a,rls.reserve=1")
			r.fill("value,group,day\n" + after)
			r.own(5, "c=a,rls.settle=1")
			r.fill("value,group,day\na," + before)
			for _, o := range r.own(0, "c=a").Outcomes {
				assert.Equal(t, map[string]float64{"day": 95, "places": 2}[o.Limit.Name], o.Left, "from %s to %s", before, after)
			}
		}
	}
}

func TestAnUnreadTableGivesTheGreatestFiniteLimitAndItsUsageIsDelivered(t *testing.T) {
	r := newRig(t, "charge: allowed"+plans+`  - {key: c, table: t, group: staff, exempt: true}
  - {key: c, table: t, group: blocked, rate_limit: {requests_per_unit: 0, unit: second}}`)
	r.replicas = 2
	r.SetTables(table.Set{}.With("t", nil))
	assert.Equal(t, 3, r.allowed(9, "c=a"))
	r.fill("value,group\na,pro")
	r.heal()
	assert.EqualValues(t, 3, r.left("c=a"))
}
