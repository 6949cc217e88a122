package server_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"envoy-rls/internal/admin"
	"envoy-rls/internal/fleet/history"
	"envoy-rls/internal/fleet/tables"
	"envoy-rls/internal/server"
	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
)

const (
	usersInATable = `
domain: shop
descriptors:
  - {key: user, table: users, rate_limit: {name: yearly, requests_per_unit: 2, unit: year}}
`
	doubtfulUsers = "value\n203.0.113.9/24\n"
	badUsers      = "value\nsk-live-abc\nsk-live-abc\n"
)

func usersFlag(t *testing.T, csv string) string {
	return "--table=users=" + testenv.TempFile(t, "users.csv", csv)
}

// replaceUsers renames a new file over the table's, and has the server load it.
func (r *running) replaceUsers(csv string) {
	r.t.Helper()
	require.NoError(r.t, os.Rename(testenv.TempFile(r.t, "next.csv", csv), r.Rules.Options.Tables["users"]))
	r.Reload()
}

func (r *running) client() admin.Client { return admin.Client{Addr: r.Admin.Addr} }

func (r *running) logText() (text string) {
	for _, line := range r.logs.All() {
		text += fmt.Sprintln(line.Message, line.ContextMap())
	}
	return text
}

func TestTheStatusNeverQuotesATablesFile(t *testing.T) {
	shared := "--redis=" + redistest.Start(t).URL
	a := start(t, rulesFlag(t, usersInATable), shared, usersFlag(t, doubtfulUsers))
	b := start(t, rulesFlag(t, twoAYear), shared)
	a.replaceUsers(badUsers)
	for _, r := range []*running{a, b} { // b has it from a's report in Redis.
		var status string
		testenv.Eventually(t, "the failed reload", func() bool {
			status = testenv.Get(t, "http://"+r.Admin.Addr+"/api/v1/status").Body
			return strings.Contains(status, "already has a row")
		})
		assert.Contains(t, status, "users.csv:3: error: the value (hidden) already has a row, on line 2")
		assert.NotContains(t, status, "sk-live")
	}
	assert.NotContains(t, testenv.Get(t, "http://"+a.HTTP.Addr+"/metrics").Body, "sk-live")
	assert.Contains(t, a.logText(), "203.0.113.9/24 means all of")
	assert.Contains(t, a.logText(), `the value "sk-live-abc" already has a row`)
}

func TestHideValuesKeepsATablesFileOutOfTheLog(t *testing.T) {
	s := start(t, rulesFlag(t, usersInATable), "--hide-values", usersFlag(t, doubtfulUsers))
	s.replaceUsers(badUsers)
	assert.Contains(t, s.logText(), "users.csv:2: warning:")
	assert.Contains(t, s.logText(), "users.csv:3: error: the value (hidden) already has a row, on line 2")
	assert.NotRegexp(t, `sk-live|203\.0\.113`, s.logText())
}

func TestAFailedStartQuotesATablesFileUnlessValuesAreHidden(t *testing.T) {
	for flag, value := range map[string]string{"--hide-values=false": `"sk-live-abc"`, "--hide-values": "(hidden)"} {
		_, err := server.New(configure(t, rulesFlag(t, usersInATable), usersFlag(t, badUsers), flag), "test", zap.NewNop())
		assert.ErrorContains(t, err, "users.csv:3: error: the value "+value+" already has a row", flag)
	}
}

func TestUsageFindsATableThatNoRuleUsesOnAnyReplica(t *testing.T) {
	given := []string{rulesFlag(t, twoAYear), "--redis=" + redistest.Start(t).URL}
	a, b := start(t, given...), start(t, given...)
	usage := func(name string) (admin.Usage, error) {
		return b.client().Usage(t.Context(), admin.UsageRequest{Target: admin.Target{Domain: "shop", Descriptor: "user=@" + name}, Table: name})
	}
	require.Equal(t, "OK", a.call())
	_, err := a.client().SyncTable(t.Context(), "billed", admin.TableFile{Name: "billed.csv"}, strings.NewReader("value\nu1\n"), tables.SyncOptions{})
	require.NoError(t, err)

	answer, err := usage("billed")
	require.NoError(t, err)
	require.Len(t, answer.Lines, 1)
	assert.Equal(t, "u1", answer.Lines[0].Value)
	assert.Equal(t, new(int64(1)), answer.Lines[0].Used)

	_, err = usage("other")
	assert.ErrorContains(t, err, `there is no table "other"`)
}

// changes returns the history, oldest first, once this replica has written its part.
func (r *running) changes() (changes []history.Change) {
	r.t.Helper()
	answer, err := r.client().History(r.t.Context())
	require.NoError(r.t, err)
	for _, e := range slices.Backward(answer.Entries) {
		changes = append(changes, e.Change)
	}
	return changes
}

func TestAChangeToATablesFileIsOneEntryForAllReplicas(t *testing.T) {
	const (
		first  = "value,yearly\nkey-a,1\nkey-b,1\n"
		second = "value,yearly\nkey-a,2\nkey-c,1\nkey-d,1\n"
		third  = "value,yearly\nkey-a,3\nkey-c,1\nkey-d,1\n"
		fourth = "value,yearly\nkey-a,4\nkey-c,1\nkey-d,1\n"
	)
	rules, shared := rulesFlag(t, usersInATable), "--redis="+redistest.Start(t).URL
	a, b := start(t, rules, shared, usersFlag(t, first)), start(t, rules, shared, usersFlag(t, first))
	var want []history.Change
	entry := func(counts string) {
		want = append(want, history.Change{Action: history.Reload, Table: "users", Details: []string{counts}})
	}
	load := func(r *running, files ...string) {
		t.Helper()
		for _, csv := range files {
			r.replaceUsers(csv)
		}
		require.Equal(t, want, r.changes())
	}

	load(a, "yearly,value\n1,key-b\n1,key-a\n", badUsers) // Neither changes a row, and nor did the start.

	entry("2 added, 1 changed, 1 removed, 3 in all")
	load(a, second)
	load(b, second)
	for _, r := range []*running{a, b} {
		assert.Contains(t, r.logText(), "Table reloaded map[details:[2 added, 1 changed, 1 removed, 3 in all] table:users]")
		assert.NotContains(t, r.logText(), "key-")
	}

	// Two changes have the same counts, and one replica makes both before the other makes either.
	entry("0 added, 1 changed, 0 removed, 3 in all")
	entry("0 added, 1 changed, 0 removed, 3 in all")
	load(a, third, fourth)
	load(b, third, fourth)

	// The file is rolled back in two steps, and one replica sees only the last.
	entry("0 added, 1 changed, 0 removed, 3 in all")
	entry("1 added, 1 changed, 2 removed, 2 in all")
	load(a, third, first)
	load(b, first)
}
