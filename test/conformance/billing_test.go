package conformance

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/config/tablefile"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/topups"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
	"envoy-rls/test/stores"
)

const billed = `
domain: d
charge: allowed
descriptors:
  - {key: c, table: customers, group: pro, rate_limit: &month {name: month, requests_per_unit: 100, unit: month, time_zone: UTC, retain: 35d}}
  - {key: c, table: customers, group: a plan with a long name, rate_limit: {<<: *month, requests_per_unit: 500}}
  - {key: c, rate_limit: {<<: *month, requests_per_unit: 10}}
  - {key: plain, table: customers, rate_limit: {name: month, requests_per_unit: 100, unit: month, time_zone: UTC}}
  - {key: member, table: customers, rate_limit: *month}
  - {key: plan, value: pro, descriptors: [{key: k, rate_limit: {<<: *month, count_by: [k]}}]}
  - {key: plan, descriptors: [{key: k, rate_limit: {<<: *month, requests_per_unit: 10, count_by: [k]}}]}
  - {key: t, table: customers, descriptors: [{key: path, rate_limit: {<<: *month, count_by: [t]}}]}
`

const listed = `
domain: d
attributes: {key: {header: x-key}, org: {parent_of: key, table: customers}}
limits:
  - {name: month, when: {org: {table: customers, group: pro}}, per: org, rate: 100/month, retain: 35d}
  - {name: month, per: org, rate: 10/month, retain: 35d}
`

// account is a meter whose customer acme has a row that changes as a sync would change it.
type account struct {
	*meter
	topUps *topups.Store
	rows   *table.Table
}

func (a *account) sync(group, starts string, more ...table.Row) {
	row := table.Row{Value: "acme", Group: group}
	if starts != "" {
		var err error
		row.Starts, err = tablefile.ParseStarts(starts)
		require.NoError(a.t, err)
	}
	edit := new(table.Table).Edit()
	for _, r := range append([]table.Row{row}, more...) {
		edit.Apply(r.Record())
	}
	a.rows = edit.Table().InPlaceOf(a.rows, a.now)
	a.SetTables(table.Set{}.With("customers", a.rows))
}

func (a *account) on(date string) { a.at(date + "T12:00:00Z") }

func (a *account) topUp(descriptor string, add uint64) {
	u := a.read(descriptor)[0]
	_, err := a.topUps.Add(a.t.Context(), topups.Order{Counter: u.Counter, Start: u.Current.Start, End: u.Current.End, Add: add})
	require.NoError(a.t, err)
}

func describeCount(c engine.Count) string {
	text := fmt.Sprintf("%v from %s to %s", c.Used, c.Start.Format("Jan 2"), c.End.Format("Jan 2"))
	if c.Contract != nil {
		text += fmt.Sprintf(" of %v as %q", c.Contract.Amount, c.Contract.Group)
	}
	return text
}

func (a *account) running(descriptor, want string) {
	a.t.Helper()
	assert.Equal(a.t, want, describeCount(a.read(descriptor)[0].Current))
}

func (a *account) previous(descriptor, want string) {
	a.t.Helper()
	assert.Equal(a.t, want, describeCount(*a.read(descriptor)[0].Previous))
}

// refusedUntil wants a call to be refused, and told to come back at the start of a day.
func (a *account) refusedUntil(words, date string) {
	a.t.Helper()
	v := a.Decide(a.call(words), a.now)
	assert.Equal(a.t, engine.Refused, v.Code)
	assert.Equal(a.t, date+"T00:00:00Z", a.now.Add(v.RetryAfter).Format(time.RFC3339))
}

func TestBillingPeriods(t *testing.T) {
	stories := map[string]func(*account){
		"the 31st is the last day of a shorter month": func(a *account) {
			a.sync("pro", "2039-10-31")
			a.send("c=acme $100")
			a.refusedUntil("c=acme", "2040-02-29")
			a.on("2040-02-29")
			a.send("c=acme $100")
			a.refusedUntil("c=acme", "2040-03-31")
			a.previous("c=acme", `100 from Jan 31 to Feb 29 of 100 as "pro"`)
			a.running("c=other", "0 from Feb 1 to Mar 1")
		},
		"setting it keeps the usage, and ends the window at the next turnover": func(a *account) {
			a.on("2040-01-20")
			a.send("c=acme $7")
			a.on("2040-02-05")
			a.send("c=acme $100")
			a.send("plain=acme $100")
			a.on("2040-02-15")
			a.sync("pro", "2040-02-10")
			a.refusedUntil("c=acme", "2040-03-10")
			a.refusedUntil("plain=acme", "2040-03-10")
			a.running("c=acme", `100 from Feb 1 to Mar 10 of 100 as "pro"`)
			a.previous("c=acme", `7 from Jan 1 to Feb 1 of 100 as "pro"`)
			a.on("2040-03-09")
			a.refusedUntil("plain=acme", "2040-03-10")
			a.on("2040-03-10")
			a.running("c=acme", "0 from Mar 10 to Apr 10")
			a.previous("c=acme", `100 from Feb 1 to Mar 10 of 100 as "pro"`)
		},
		"a turnover counts though no call came between setting it and then": func(a *account) {
			a.send("c=acme $100")
			a.sync("pro", "2040-02-20")
			a.on("2040-02-21")
			a.send("c=acme $3")
			a.running("c=acme", `3 from Feb 20 to Mar 20 of 100 as "pro"`)
			a.previous("c=acme", `100 from Feb 1 to Feb 20 of 100 as "pro"`)
		},
		"the month before is found for a customer who has been idle since": func(a *account) {
			a.on("2040-01-20")
			a.send("c=acme $7")
			a.on("2040-02-15")
			a.sync("pro", "2040-02-10")
			a.previous("c=acme", `7 from Jan 1 to Feb 1 of 100 as "pro"`)
			a.send("c=acme $1")
			a.previous("c=acme", `7 from Jan 1 to Feb 1 of 100 as "pro"`)
		},
		"moving it again and again creates no budget": func(a *account) {
			a.send("c=acme $100")
			for _, day := range []string{"17", "03", "28", "15"} {
				a.now = a.now.Add(time.Minute)
				a.sync("pro", "2040-01-"+day)
			}
			a.refusedUntil("c=acme", "2040-03-15")
		},
		"removing it leaves the window's end alone": func(a *account) {
			a.sync("pro", "2040-02-10")
			a.send("c=acme $100")
			a.sync("pro", "")
			a.refusedUntil("c=acme", "2040-03-10")
			a.on("2040-03-12")
			a.send("c=acme $100")
			a.refusedUntil("c=acme", "2040-04-01")
			a.previous("c=acme", `100 from Feb 10 to Mar 10 of 100 as "pro"`)
			a.on("2040-04-01")
			a.previous("c=acme", `100 from Mar 10 to Apr 1 of 100 as "pro"`)
		},
		"a change of plan does not move it, and the last call's plan is kept": func(a *account) {
			a.sync("pro", "2040-02-10")
			a.send("c=acme $60")
			a.sync("a plan with a long name", "2040-02-10")
			a.send("c=acme $60")
			a.running("c=acme", `120 from Feb 10 to Mar 10 of 500 as "a plan with a long name"`)
			a.sync("free", "2040-02-10")
			a.refusedUntil("c=acme", "2040-03-10")
			a.on("2040-03-10")
			a.sync("pro", "2040-03-10")
			a.send("c=acme $1")
			a.previous("c=acme", `120 from Feb 10 to Mar 10 of 10 as "free"`)
		},
		"a reservation is settled in a window that has moved": func(a *account) {
			a.send("c=acme,rls.reserve=1 $40")
			a.sync("pro", "2040-02-10")
			a.send("c=acme,rls.settle=1 $15")
			a.running("c=acme", `15 from Feb 1 to Mar 10 of 100 as "pro"`)
		},
		"top-ups add up, follow the plan and the window, and end with it": func(a *account) {
			a.send("c=acme $100")
			a.topUp("c=acme", 20)
			a.topUp("c=acme", 5)
			a.expect("c=acme", "100 of 125 after 0")
			a.expect("c=other", "0 of 10 after 0")
			a.sync("free", "2040-02-10")
			a.expect("c=acme", "100 of 35 after 0")
			a.override("c=acme", engine.Override{Amount: 200})
			a.expect("c=acme", "100 of 225 after 0")
			a.override("c=acme", engine.Override{Amount: 0})
			a.expect("c=acme", "100 of 0 after 0")
			a.sync("pro", "2040-02-10")
			a.on("2040-03-09")
			a.send("c=acme $25")
			a.refusedUntil("c=acme", "2040-03-10")
			a.on("2040-03-10")
			a.expect("c=acme", "0 of 100 after 125")
			a.previous("c=acme", `125 from Feb 1 to Mar 10 of 125 as "pro"`)
		},
		"a top-up raises a lower amount on a counter that plans share": func(a *account) {
			a.override("plan=pro,k=1", engine.Override{Amount: 30})
			a.topUp("plan=pro,k=1", 5)
			a.send("plan=pro,k=1 $35")
			a.expect("plan=pro,k=1", "35 of 35 after 0")
			a.refusedUntil("plan=pro,k=1", "2040-03-01")
		},
		"entries that do not pick the counter may be left out": func(a *account) {
			a.sync("pro", "2040-02-10")
			a.send("t=acme,path=/a $3")
			a.send("t=acme,path=/b $4")
			a.running("t=acme", `7 from Feb 10 to Mar 10 of 100 as "pro"`)
			assert.False(a.t, a.read("t=acme")[0].Varies)
			assert.Empty(a.t, a.read("path=/a"))

			a.send("plan=pro,k=1 $30")
			require.Len(a.t, a.read("k=1"), 1)
			assert.True(a.t, a.read("k=1")[0].Varies)
			a.running("k=1", `30 from Feb 1 to Mar 1 of 100 as ""`)
		},
		"the count of a customer whose row has gone is still found": func(a *account) {
			a.send("member=acme $30")
			a.on("2040-03-01")
			a.SetTables(table.Set{})
			assert.True(a.t, a.read("member=acme")[0].Former)
			a.previous("member=acme", `30 from Feb 1 to Mar 1 of 100 as "pro"`)
		},
		"the quota service's charges go to the customer's own month, under its top-ups": func(a *account) {
			a.sync("pro", "2040-02-10")
			a.topUp("c=acme", 5)
			bucket := a.MatchBucket("d", a.call("c=acme").Descriptors[0].Entries, a.now)
			reading := a.Charge([]engine.Charge{{Bucket: &bucket, Meter: &bucket.Meters[0], Cost: 40}}, a.now)[0]
			assert.InDelta(a.t, 65, reading.Left, 0)
			a.running("c=acme", `40 from Feb 10 to Mar 10 of 105 as "pro"`)
		},
		"what the quota service dates to the month before counts there, each time": func(a *account) {
			a.sync("pro", "2040-02-10")
			a.send("c=acme $30")
			earlier := []engine.Dated{{Cost: 7, At: a.now}, {Cost: 7, At: a.now}}
			a.on("2040-03-10")
			bucket := a.MatchBucket("d", a.call("c=acme").Descriptors[0].Entries, a.now)
			for range 2 {
				a.Charge([]engine.Charge{{Bucket: &bucket, Meter: &bucket.Meters[0], Cost: 1, Earlier: earlier}}, a.now)
			}
			a.previous("c=acme", `58 from Feb 10 to Mar 10 of 100 as "pro"`)
			a.running("c=acme", `2 from Mar 10 to Apr 10 of 100 as "pro"`)
		},
		"a list follows the row of a key's organisation": func(a *account) {
			a.SetRules(configtest.Rules(a.t, "rules.yaml", listed))
			key := table.Row{Value: "k1", Parent: "acme"}
			a.sync("pro", "2040-02-10", key)
			a.send("key=k1 $60")
			a.sync("free", "2040-02-10", key)
			a.refusedUntil("key=k1", "2040-03-10")

			org := []limits.Descriptor{a.Rules().Domain("d").AsClient(a.call("org=acme").Descriptors[0], a.Tables().At(a.now))}
			readings, err := a.Usage("d", org, a.now)
			require.NoError(a.t, err)
			require.Len(a.t, readings[0].Limits, 1)
			u := readings[0].Limits[0]
			assert.Equal(a.t, `60 from Feb 10 to Mar 10 of 10 as "free"`, describeCount(u.Current))
			_, err = a.topUps.Add(a.t.Context(), topups.Order{Counter: u.Counter, Start: u.Current.Start, End: u.Current.End, Add: 51})
			require.NoError(a.t, err)
			assert.Equal(a.t, engine.Allowed, a.Decide(a.call("key=k1"), a.now).Code)
			a.refusedUntil("key=k1", "2040-03-10")
		},
	}
	stores.Each(t, func(t *testing.T, backend stores.New) {
		for name, story := range stories {
			t.Run(name, func(t *testing.T) {
				m := newMeter(t, backend())
				m.SetRules(configtest.Rules(t, "rules.yaml", billed))
				story(&account{m, topups.NewStore(nil, m.Engine, zap.NewNop()), new(table.Table)})
			})
		}
	})
}
