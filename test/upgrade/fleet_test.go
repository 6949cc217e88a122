package upgrade

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
)

// fleetRecords are what replicas share beside the counters.
var fleetRecords = []record{
	{name: "overrides", write: writeOverrides, rules: `
- {key: one, rate_limit: {algorithm: token_bucket, ` + tenAYear + `}}
- {key: pool, rate_limit: {algorithm: token_bucket, ` + tenAYear + `, count_by: []}}
- key: two
  rate_limits:
  - {name: wide, algorithm: token_bucket, requests_per_unit: 99, unit: year}
  - {name: narrow, algorithm: fixed_window, ` + tenAYear + `}`},
	{name: "table", since: 1, write: writeTable, rules: `
- {key: customer, table: customers, group: pro, rate_limit: {name: year, ` + tenAYear + `}}
- {key: customer, rate_limit: {name: year, requests_per_unit: 1, unit: year}}`},
	{name: "history", since: 1, write: writeHistory, rules: "- {key: history, rate_limit: {" + tenAYear + "}}"},
	{name: "adoption", write: writeAdoptionMark, rules: "- {key: adopted, rate_limit: {" + tenAYear + "}}"},
}

func writeOverrides(t *testing.T, old replica, redis *redistest.Server) func(*testing.T, replica) {
	type override struct {
		ID, Descriptor, Limit string
		Amount                *int // nil for unlimited
	}
	list := func(r replica) []override { return ask[struct{ Overrides []override }](r, "override --list").Overrides }
	cases := []struct {
		descriptor, flags string
		passed            int // of 20, with 2 used before
	}{
		{"one=raised", "--amount 15", 13},
		{"one=lowered", "--amount 5", 3},
		{"one=blocked", "--amount 0", 0},
		{"one=lifted", "--unlimited", 20},
		{"two=raised", "--limit narrow --amount 15", 13},
		{"two=lifted", "--unlimited", 20},
		{"pool=raised", "--amount 15", 13},
	}
	for _, c := range cases {
		require.True(t, old.call(2, c.descriptor))
		old.run("override api --for 1h " + c.descriptor + " " + c.flags)
	}
	listed := list(old)
	stored := redis.Do("hgetall", prefix+"rls:overrides").Val()

	return func(t *testing.T, r replica) {
		require.Len(t, listed, len(cases))
		assert.Equal(t, listed, list(r))
		for _, c := range cases {
			assert.Equal(t, c.passed, r.passes(20, c.descriptor), c.descriptor)
		}
		assert.ElementsMatch(t, stored, redis.Do("hgetall", prefix+"rls:overrides").Val(), "they stay where and as they are")

		r.run("override --remove api one=blocked")
		assert.Equal(t, 8, r.passes(20, "one=blocked"))
	}
}

func writeTable(t *testing.T, old replica, _ *redistest.Server) func(*testing.T, replica) {
	file := testenv.TempFile(t, "customers.csv", `value,group,year,expires
acme,pro,,
globex,pro,15,2100-01-01
initech,pro,unlimited,
expired,pro,,`+time.Now().AddDate(0, 0, -2).Format(time.DateOnly)+`
removed,pro,,
203.0.113.0/24,pro,0,
`)
	old.run("table sync customers " + file)
	old.run("table set customers added --group pro --amount year=3 --for 24h")
	old.run("table remove customers removed")
	require.True(t, old.call(4, "customer=acme"))
	shown := old.run("table show customers --json")

	return func(t *testing.T, r replica) {
		assert.JSONEq(t, string(shown), string(r.run("table show customers --json")))
		for value, passed := range map[string]int{"acme": 6, "globex": 15, "initech": 20, "expired": 1, "removed": 1, "203.0.113.9": 0, "added": 3} {
			assert.Equal(t, passed, r.passes(20, "customer="+value), value)
		}
		assert.Contains(t, string(r.run("table sync customers "+file)), "1 added, 0 changed, 1 removed")
	}
}

func writeHistory(t *testing.T, old replica, _ *redistest.Server) func(*testing.T, replica) {
	type entry struct {
		ID, Time, Replica, Action, Descriptor, Table, Value, By, Reason string
		Details                                                         []string
	}
	old.run("reset api history=a --by support --reason mistake")
	written := ask[struct{ Entries []entry }](old, "history -n 100").Entries
	require.Equal(t, "mistake", written[0].Reason)

	return func(t *testing.T, r replica) {
		read := ask[struct{ Entries []entry }](r, "history -n 100").Entries
		require.GreaterOrEqual(t, len(read), len(written))
		assert.Equal(t, written, read[len(read)-len(written):])
	}
}

func writeAdoptionMark(t *testing.T, old replica, redis *redistest.Server) func(*testing.T, replica) {
	const year = 365 * 24 * 60 * 60
	key := fmt.Sprint(prefix, "api_adopted_a_", time.Now().Unix()/year*year)
	redis.Do("set", key, 2)
	require.True(t, old.call(1, "adopted=a"))
	require.Equal(t, 7, old.counter("adopted=a").Remaining)

	return func(t *testing.T, r replica) {
		redis.Do("incr", key)
		sixAreLeft(t, r, "adopted=a") // Only the rise is charged.
	}
}
