package redisbackend

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
)

// half makes a check into a reserve, or with another kind than Take a settle.
func (c *check) half(kind store.Kind, id limits.RequestID) *check {
	c.Kind, c.Request, c.Lease, c.Unreserved = kind, id, store.Micros(time.Hour), c.Cost
	return c
}

// reservesAndSettles uses enough counters to reach every shard, and leaves a reservation open on each.
func reservesAndSettles(t *testing.T, one, other *running) {
	for n := range 8 {
		name := fmt.Sprint("reserving", n)
		require.True(t, one.decide(take(name, 600, 1000).half(store.Take, 1)).Reserved)
		require.True(t, other.decide(take(name, 300, 1000).half(store.Take, 2)).Reserved)
		require.True(t, other.decide(take(name, 50, 1000).half(store.Settle, 1)).Reserved)
		assert.Equal(t, 350, one.used(name))
	}
}

// BenchmarkReservations reports Redis's CPU time for an ordinary call, and how many times that a reserve and a settle take,
// with 10 and with 10,000 others open on the counter. The kinds take turns, and each figure is a median.
func BenchmarkReservations(b *testing.B) {
	for _, callers := range []int{1, 32} {
		b.Run(fmt.Sprint("callers=", callers), func(b *testing.B) {
			server := redistest.Start(b)
			backend := connect(b, server.URL)
			// each has every caller make n calls on a counter of its own, and returns the microseconds for one.
			each := func(open, n int, kind store.Kind, firstID int) float64 {
				before := testenv.CPUTime(b, server.Pid())
				var calls sync.WaitGroup
				for caller := range callers {
					calls.Go(func() {
						for i := range n {
							c := take(fmt.Sprint(open, "/", caller), 2, 1e9)
							if open > 0 {
								c.half(kind, limits.RequestID(firstID+i))
							}
							if kind == store.Settle {
								c.Cost = 1
							}
							assert.Equal(b, open > 0, backend.decide(c).Fits && c.Reserved)
						}
					})
				}
				calls.Wait()
				return 1e6 * (testenv.CPUTime(b, server.Pid()) - before).Seconds() / float64(n*callers)
			}
			const few, many, turn = 10, 10_000, 10
			each(few, few, store.Take, 1)
			each(many, many, store.Take, 1)

			figures := map[string][]float64{}
			for b.Loop() {
				sums := map[string]float64{}
				for range 20 {
					sums["ordinary"] += each(0, turn, store.Take, 0)
					for _, open := range []int{few, many} {
						sums[fmt.Sprint("reserve/", open)] += each(open, turn, store.Take, many+1)
						sums[fmt.Sprint("settle/", open)] += each(open, turn, store.Settle, many+1)
					}
				}
				for name, sum := range sums {
					if name == "ordinary" {
						figures["ordinary-µs"] = append(figures["ordinary-µs"], sum/20)
					} else {
						figures["x-"+name] = append(figures["x-"+name], sum/sums["ordinary"])
					}
				}
			}
			for name, values := range figures {
				b.ReportMetric(slices.Sorted(slices.Values(values))[len(values)/2], name)
			}
		})
	}
}
