package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"envoy-rls/internal/admin"
	"envoy-rls/internal/fleet/tables"
	"envoy-rls/internal/testenv"
)

// The tables of a workload with rows.
const (
	customers = "customers"
	blocked   = "blocked"

	blockedRows = 5000
	rowChanges  = 101
)

// tableFigures are what it takes to change a large table. Times are in milliseconds.
type tableFigures struct {
	sync       float64 // the slower of the first, and one that changes every row
	held       float64 // Redis's longest command in those
	rowPercent float64 // the median change of one row, against that in a table of ten
	spread     float64 // from the start of a blocklist's sync until another replica goes by it
	restore    float64 // from FLUSHALL until Redis has the table again
	refusal    float64 // of a sync with too many rows
}

func syncMillis(r *result) float64    { return r.table.sync }
func heldMicros(r *result) float64    { return 1000 * r.table.held }
func rowPercent(r *result) float64    { return r.table.rowPercent }
func spreadMillis(r *result) float64  { return r.table.spread }
func restoreMillis(r *result) float64 { return r.table.restore }
func refusalMillis(r *result) float64 { return r.table.refusal }

// tableRules refuse a user who has no row, so that a table which is not in force shows as miscounted calls.
func (w workload) tableRules() string {
	return fmt.Sprintf(`  - {key: user, table: %s, group: pro, rate_limit: {name: month, requests_per_unit: %d, unit: %s}}
  - {key: user, rate_limit: {requests_per_unit: 0, unit: second}}
  - {key: address, table: %s, rate_limit: {requests_per_unit: 0, unit: second}}
`, customers, w.amount, w.unit, blocked)
}

// csv has a row for each key, and rows with longer values for the rest. Three in a hundred have an amount of their own.
func (w workload) csv(rows int64, expires string) io.Reader {
	var text strings.Builder
	text.WriteString("value,group,month,expires\n")
	for n := range rows {
		value, amount := fmt.Sprintf("customer-%011d", n), ""
		if n < w.keys {
			value = w.value(n)
		}
		if n%100 < 3 {
			amount = fmt.Sprint(5 * w.amount)
		}
		fmt.Fprintf(&text, "%s,pro,%s,%s\n", value, amount, expires)
	}
	return strings.NewReader(text.String())
}

func millisOf(work func()) float64 {
	start := time.Now()
	work()
	return micros(time.Since(start)) / 1000
}

func (r *rig) admin() admin.Client { return admin.Client{Addr: r.replicas[0].adminAddr} }

func (r *rig) sync(name string, csv io.Reader) {
	_, err := r.admin().SyncTable(context.Background(), name, admin.TableFile{Name: "bench.csv"}, csv, tables.SyncOptions{})
	must(r.tb, err)
}

// fillTable syncs the table, and then changes every row.
func (r *rig) fillTable() {
	ctx, redis := context.Background(), r.store[0]
	must(r.tb, redis.ConfigSet(ctx, "slowlog-max-len", "100000").Err())
	must(r.tb, redis.ConfigSet(ctx, "slowlog-log-slower-than", "50").Err())
	for _, expires := range []string{"", "2100-01-01"} {
		csv := r.workload.csv(r.workload.rows, expires)
		r.table.sync = max(r.table.sync, millisOf(func() { r.sync(customers, csv) }))
	}
	slow, err := redis.SlowLogGet(ctx, -1).Result()
	must(r.tb, err)
	for _, command := range slow {
		r.table.held = max(r.table.held, micros(command.Duration)/1000)
	}
	must(r.tb, redis.ConfigSet(ctx, "slowlog-log-slower-than", "10000").Err())
	must(r.tb, redis.Do(ctx, "slowlog", "reset").Err())
}

// measureTable comes after all else, since it empties Redis.
func (b *bench) measureTable(r *rig) {
	ctx := context.Background()
	r.measureRowChanges()
	other := b.startReplica(r.tb, r.contender, r.workload, r.store)
	addresses := []string{"value"}
	for n := range blockedRows {
		addresses = append(addresses, fmt.Sprintf("10.%d.%d.0/%d", n/250, n%250, 24+n%2*8))
	}
	r.table.spread = millisOf(func() {
		r.sync(blocked, strings.NewReader(strings.Join(addresses, "\n")))
		testenv.Eventually(r.tb, "the blocklist to spread", func() bool { return r.isBlocked(other, "10.0.0.7") })
	})

	must(r.tb, r.store[0].FlushAll(ctx).Err())
	r.table.restore = millisOf(func() {
		testenv.Eventually(r.tb, "the table to be back", func() bool { return r.store[0].HExists(ctx, "rls:table:"+customers, "summary").Val() })
	})

	tooLong := r.workload.csv(3*r.workload.rows, "")
	r.table.refusal = millisOf(func() {
		_, err := r.admin().SyncTable(ctx, customers, admin.TableFile{Name: "bench.csv"}, tooLong, tables.SyncOptions{})
		if err == nil || !strings.Contains(err.Error(), "at most") {
			r.tb.Fatalf("bench: a sync of too many rows gave %v", err)
		}
	})
}

// measureRowChanges takes turns between the two tables.
func (r *rig) measureRowChanges() {
	const small = "ten"
	r.sync(small, r.workload.csv(10, ""))
	took := map[string][]float64{}
	for n := range rowChanges {
		for _, name := range []string{customers, small} {
			row := admin.RowRequest{Value: r.workload.value(1), Group: "pro", Amounts: map[string]admin.Amount{"month": admin.Amount(n)}}
			took[name] = append(took[name], millisOf(func() {
				_, err := r.admin().SetRow(context.Background(), name, row)
				must(r.tb, err)
			}))
		}
	}
	median := func(name string) float64 { return slices.Sorted(slices.Values(took[name]))[rowChanges/2] }
	r.table.rowPercent = 100 * median(customers) / median(small)
}

func (r *rig) isBlocked(on replica, address string) bool {
	found, err := admin.Client{Addr: on.adminAddr}.Inspect(context.Background(), admin.Target{Domain: domain, Descriptor: "address=" + address})
	must(r.tb, err)
	return len(found.Counters) > 0
}
