package upgrade

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv/redistest"
)

// The periods are so long that nothing comes back, and no window ends, while a test runs.
const (
	tenAYear = "requests_per_unit: 10, unit: year"
	slack    = 600 // seconds between two readings of one wait
)

var (
	debtors  = []string{"token_bucket", "sliding_counter", "fixed_window"} // can be charged always
	counting = append([]string{"sliding_log"}, debtors...)                 // admit their amount at once
)

// counterRecord has one rule, with the name as its key and these further fields.
func counterRecord(name, fields string, write func(*testing.T, replica, string), read func(*testing.T, replica, string)) record {
	descriptor := name + "=a"
	return record{
		name: name, rules: "- {key: " + name + ", " + fields + "}",
		write: func(t *testing.T, old replica, _ *redistest.Server) func(*testing.T, replica) {
			write(t, old, descriptor)
			return func(t *testing.T, r replica) { read(t, r, descriptor) }
		},
	}
}

func (r record) notInFirst() record {
	r.since = 1
	return r
}

func spendFour(t *testing.T, r replica, descriptor string) {
	require.Equal(t, 4, r.passes(4, descriptor))
}

func sixAreLeft(t *testing.T, r replica, descriptor string) {
	assert.Equal(t, 6, r.counter(descriptor).Remaining)
	assert.Equal(t, 6, r.passes(8, descriptor))
}

func counterRecords() []record {
	records := []record{
		counterRecord("no_algorithm", "rate_limit: {"+tenAYear+"}", spendFour, sixAreLeft),
		counterRecord("burst", "rate_limit: {algorithm: token_bucket, requests_per_unit: 3, unit: year, burst: 10}", spendFour, sixAreLeft),
		counterRecord("calendar", "rate_limit: {"+tenAYear+", time_zone: Asia/Tokyo}", spendFour, sixAreLeft),
		counterRecord("count_by", "rate_limit: {algorithm: token_bucket, "+tenAYear+", count_by: [count_by]}", spendFour, sixAreLeft),
		counterRecord("pattern", `value: "a*", share_threshold: true, rate_limit: {`+tenAYear+"}", spendFour, sixAreLeft),
		counterRecord("list", "rate_limits: [{name: first, requests_per_unit: 99, unit: year}, {name: second, "+tenAYear+"}]", spendFour, sixAreLeft),
		leakyBucket(), longLog(), places().notInFirst(), offences().notInFirst(), retainedCount().notInFirst(),
	}
	for _, algorithm := range counting {
		limit := "algorithm: " + algorithm + ", " + tenAYear
		shadow := "{name: trial, shadow_mode: true, algorithm: " + algorithm + ", requests_per_unit: 3, unit: year}"
		records = append(records,
			counterRecord(algorithm, "rate_limit: {"+limit+"}", spendFour, sixAreLeft),
			counterRecord(algorithm+"_below_shadow", "rate_limits: ["+shadow+", {name: enforced, "+limit+"}]", spendFour, sixAreLeft),
			cooldown(algorithm, limit), reservation(algorithm, limit).notInFirst(),
		)
	}
	for _, algorithm := range debtors {
		limit := "algorithm: " + algorithm + ", " + tenAYear
		records = append(records, guardOfARefusal(algorithm, limit), guardOfADebt(algorithm, limit))
	}
	return records
}

func leakyBucket() record {
	return counterRecord("leaky_bucket", "rate_limit: {algorithm: leaky_bucket, requests_per_unit: 24, unit: day, max_wait: 1s}",
		func(t *testing.T, r replica, descriptor string) { require.True(t, r.call(3, descriptor)) },
		func(t *testing.T, r replica, descriptor string) {
			assert.InDelta(t, 3*time.Hour.Seconds(), r.counter(descriptor).ResetIn, slack)
			assert.False(t, r.call(1, descriptor))
		})
}

// A long log is added to in place.
func longLog() record {
	return counterRecord("long_log", "rate_limit: {algorithm: sliding_log, requests_per_unit: 310, unit: year}",
		func(t *testing.T, r replica, descriptor string) {
			require.True(t, r.call(300, descriptor))
			spendFour(t, r, descriptor)
		}, sixAreLeft)
}

func cooldown(algorithm, limit string) record {
	return counterRecord(algorithm+"_cooldown", "rate_limit: {"+limit+", cooldown: 5h}",
		func(t *testing.T, r replica, descriptor string) {
			require.True(t, r.call(6, descriptor))
			require.False(t, r.call(6, descriptor))
		},
		func(t *testing.T, r replica, descriptor string) {
			read := r.counter(descriptor)
			assert.Equal(t, 4, read.Remaining)
			assert.InDelta(t, 5*time.Hour.Seconds(), read.Cooldown, slack)
			assert.False(t, r.call(1, descriptor))
		})
}

// With an algorithm and no charge, a release notes a refused call in the counter, to tell its refund apart.
func guardOfARefusal(algorithm, limit string) record {
	return counterRecord(algorithm+"_refused", "rate_limit: {"+limit+"}",
		func(t *testing.T, r replica, descriptor string) {
			require.True(t, r.call(3, descriptor))
			require.False(t, r.call(70, descriptor))
			require.True(t, r.report(1, descriptor))
		}, sixAreLeft)
}

// A cost that debt had no room for is noted, so that its refund does not give back what others spent.
func guardOfADebt(algorithm, limit string) record {
	var debt, refunded int
	return counterRecord(algorithm+"_debt", "rate_limit: {"+limit+", charge: always}",
		func(t *testing.T, r replica, descriptor string) {
			twin := descriptor + "-twin"
			for _, d := range []string{descriptor, twin} {
				spendFour(t, r, d)
				require.False(t, r.report(1000, d))
			}
			r.report(-1000, twin)
			debt = r.counter(descriptor).Remaining
			refunded = r.counter(twin).Remaining
			require.Negative(t, debt)
		},
		func(t *testing.T, r replica, descriptor string) {
			assert.Equal(t, debt, r.counter(descriptor).Remaining)
			r.report(-1000, descriptor)
			assert.Equal(t, refunded, r.counter(descriptor).Remaining, "as the release would have left it")
		})
}

func reservation(algorithm, limit string) record {
	return counterRecord(algorithm+"_reserved", "rate_limit: {"+limit+", lease: 1h}",
		func(t *testing.T, r replica, descriptor string) {
			require.True(t, r.report(7, descriptor+",rls.reserve=r1"))
		},
		func(t *testing.T, r replica, descriptor string) {
			open := r.counter(descriptor)
			assert.Equal(t, []int{3, 1}, []int{open.Remaining, open.Reservations})
			r.report(4, descriptor+",rls.settle=r1")
			assert.Zero(t, r.counter(descriptor).Reservations)
			sixAreLeft(t, r, descriptor)
		})
}

func places() record {
	return counterRecord("concurrency", "rate_limit: {algorithm: concurrency, max: 2, lease: 1h}",
		func(t *testing.T, r replica, descriptor string) {
			require.True(t, r.call(1, descriptor+",rls.reserve=r1"))
			require.True(t, r.call(1, descriptor+",rls.reserve=r2"))
		},
		func(t *testing.T, r replica, descriptor string) {
			assert.Equal(t, 2, r.counter(descriptor).Reservations)
			r.call(1, descriptor+",rls.settle=r1")
			assert.True(t, r.call(1, descriptor+",rls.reserve=r3"))
			assert.False(t, r.call(1, descriptor+",rls.reserve=r4"))
		})
}

func offences() record {
	return counterRecord("offences", "rate_limit: {algorithm: token_bucket, "+tenAYear+", cooldown: [1ms, 5h]}",
		func(t *testing.T, r replica, descriptor string) { require.Equal(t, 10, r.passes(11, descriptor)) },
		func(t *testing.T, r replica, descriptor string) {
			assert.Equal(t, 1, r.counter(descriptor).Offences)
			assert.False(t, r.call(1, descriptor))
			assert.InDelta(t, 5*time.Hour.Seconds(), r.counter(descriptor).Cooldown, slack, "the second offence's")
		})
}

// The first window of a period of N seconds ends N seconds after the epoch, and the second lasts for decades. There is a rule
// for each N of the next two minutes, so that one has its turnover just ahead however long the release takes to start.
func retainedCount() record {
	var rules string
	for n, first := int64(0), time.Now().Unix(); n < 120; n++ {
		rules += fmt.Sprintf("- {key: retained, value: '%d', rate_limit: {requests_per_unit: 10, unit: second, unit_multiplier: %[1]d, retain: 1h}}\n", first+n)
	}
	return record{name: "retained", rules: rules, write: func(t *testing.T, old replica, _ *redistest.Server) func(*testing.T, replica) {
		turnover := time.Now().Add(3 * time.Second).Truncate(time.Second)
		descriptor := fmt.Sprint("retained=", turnover.Unix())
		require.True(t, old.call(7, descriptor))
		time.Sleep(time.Until(turnover) + 10*time.Millisecond)
		spendFour(t, old, descriptor)
		return func(t *testing.T, r replica) {
			sixAreLeft(t, r, descriptor)
			previous := ask[struct{ Usage []struct{ Used int } }](r, "usage api --previous "+descriptor).Usage
			require.Len(t, previous, 1)
			assert.Equal(t, 7, previous[0].Used)
		}
	}}
}
