package redisbackend

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/fleet/board/boardtest"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/store"
	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
)

// jam freezes the server with both senders waiting for it, so that further calls stay in the queue. The calls that it
// makes are on the counter "jam".
func jam(b *running, server *redistest.Server) {
	server.Freeze()
	q := b.queue()
	q.mu.Lock()
	q.pace = pace{quickest: [2]time.Duration{1}, windowStart: time.Now().Add(time.Hour)} // A busy machine is no distance.
	q.mu.Unlock()
	for range nearSenders {
		b.post(take("jam", 1, 1000))
		testenv.Eventually(b.tb, "a sender to take a job", func() bool { return b.queued() == 0 })
	}
}

func (r *running) queue() *queue {
	q, _ := r.queues.Load(r.Layout().Owner(""))
	return q.(*queue)
}

func (r *running) queued() int {
	q := r.queue()
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.ops
}

func TestCallsThatWaitTogetherLeaveInBoundedBatches(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	b := connect(t, server.URL)
	jam(b, server)
	var calls sync.WaitGroup
	for i := range 2 * batchOps {
		calls.Go(func() { assert.NoError(t, b.decide(take(fmt.Sprint(i), 1, 1)).Err) })
	}
	testenv.Eventually(t, "the calls to queue", func() bool { return b.queued() == 2*batchOps })
	server.Thaw()
	calls.Wait()
	testenv.Eventually(t, "every reply", func() bool { return b.seen.checks.Load() == nearSenders+2*batchOps })
	assert.EqualValues(t, nearSenders+2, b.seen.batches.Load())
	assert.EqualValues(t, batchOps, b.seen.largest.Load())
}

func TestABatchIsBoundedByTheLogEntriesThatItWrites(t *testing.T) {
	t.Parallel()
	const calls, amount = 100, 10_000
	for cost, largest := range map[float64]int{1: batchOps / logOps, amount: batchEntries / amount} {
		server := redistest.Start(t)
		b := connect(t, server.URL)
		jam(b, server)
		for i := range calls {
			b.post(takeFromLog(fmt.Sprint(i), cost))
		}
		server.Thaw()
		testenv.Eventually(t, "every reply", func() bool { return b.seen.checks.Load() == nearSenders+calls })
		assert.EqualValues(t, largest, b.seen.largest.Load())
	}
}

func takeFromLog(name string, cost float64) *check {
	c := take(name, cost, 10_000)
	c.Algorithm, c.Amount = algo.SlidingLog, c.Capacity
	return c
}

func TestLongLogsWorkUnderAnACLThatForbidsWorkInPlace(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	addUser(server, "narrow on >secret ~* +@all -getrange -setrange -strlen")
	narrow, wide := connect(t, "redis://narrow:secret@"+server.Addr), connect(t, server.URL)
	for i, b := range []*running{narrow, wide, narrow, wide} {
		assert.InDelta(t, 10_000-2000*(i+1), b.decide(takeFromLog("a", 2000)).Left, 0)
	}
	narrow.awaitLog("+getrange")
	assert.Zero(t, wide.logs.FilterMessageSnippet("+getrange").Len())
	assert.Empty(t, server.Do("acl", "log").Val())
}

func TestAQueueThatIsBehindShedsAtOnce(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	b := connect(t, server.URL)
	jam(b, server)
	b.route(newJob(&store.Request{Ops: []store.Op{take("a", 1, 100).Op}}, nil, deadline{start: time.Now().Add(-40 * time.Second), wait: time.Hour}))
	require.ErrorIs(t, b.decideWithin(time.Minute, take("b", 1, 100)).Err, store.ErrLate)
	assert.Equal(t, 1, b.queued())
	assert.True(t, b.seen.saw(queueFull))
}

func TestACallThatCouldNotBeAnsweredInTimeIsNotSent(t *testing.T) {
	t.Parallel()
	relay := redistest.StartRelay(t, redistest.Start(t).Addr)
	b := connect(t, relay.Addr)
	relay.Delay(100 * time.Millisecond)
	for range len(pace{}.recent) {
		require.NoError(t, b.decide(take("other", 1, 100)).Err)
	}
	b.post(take("other", 1, 100)) // An idle queue would send the call, to measure again.
	testenv.Eventually(t, "a batch in flight", func() bool { return b.queued() == 0 })
	require.ErrorIs(t, b.decideWithin(150*time.Millisecond, take("a", 1, 100)).Err, store.ErrLate)
	assert.Zero(t, b.used("a"))
}

func TestMoreBatchesAreInFlightToADistantRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	relay := redistest.StartRelay(t, server.Addr)
	b := connect(t, relay.Addr)
	relay.Delay(10 * time.Millisecond)
	require.NoError(t, b.decide(take("a", 1, 100)).Err)
	server.Freeze()
	for range 20 {
		b.post(take("a", 1, 100))
		testenv.Eventually(t, "another batch to leave", func() bool { return b.queued() == 0 })
	}
	server.Thaw()
	testenv.Eventually(t, "all to be counted", func() bool { return b.used("a") == 21 })
}

func TestWhereTimeIsRefusedCountingGoesOn(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	addUser(server, "u1 on >secret ~* +@all -time")
	// An ACL cannot tell a script's command from a plain one. So TIME gets another name, which a relay gives the plain ones.
	scriptsOnly := redistest.Start(t, "--rename-command", "TIME", "CLOK")
	relay := redistest.StartRelay(t, scriptsOnly.Addr)
	relay.Rewrite("\r\ntime\r\n", "\r\nclok\r\n")

	for url, message := range map[string]string{"redis://u1:secret@" + server.Addr: "own clock", relay.Addr: "plain TIME"} {
		b := connect(t, url)
		boardtest.CountAndSum(t, b.Board("numbers"))
		b.awaitLog(message) // A replica needs the time before its first call.
		assert.Less(t, time.Duration(b.clock.offset.Load()).Abs(), time.Second)
		for i := range 3 {
			assert.Equal(t, i < 2, b.decide(take("a", 1, 2)).Fits)
		}
		notes := b.Board("notes")
		require.NoError(t, notes.Post(t.Context(), board.Note{Name: "a", TTL: time.Hour}))
		read, err := notes.Read(t.Context())
		require.NoError(t, err)
		assert.InDelta(t, time.Hour, read[0].TTL, float64(time.Minute))
	}
}

func TestTheLargestCallGoesAlone(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	for _, scheme := range []string{"redis://", "redis+proxy://"} {
		b := connect(t, scheme+server.Addr)
		checks := make([]*check, limits.MaxDescriptors*limits.MaxLimitsPerRule)
		for i := range checks {
			checks[i] = take(fmt.Sprint(scheme, i), 1, 5)
		}
		b.decide(checks...)
		for _, c := range checks {
			require.NoError(t, c.Err)
			require.EqualValues(t, 4, c.Left)
		}
	}
}

func TestACallThatGaveUpIsLateAndNeverCharged(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	b := connect(t, server.URL)
	refunded := b.decide(take("refunded", 5, 100))
	jam(b, server)

	require.ErrorIs(t, b.decideWithin(time.Millisecond, take("a", 1, 100)).Err, store.ErrLate)
	require.ErrorIs(t, b.decideWithin(time.Nanosecond, take("a", 1, 100)).Err, store.ErrLate)
	require.ErrorIs(t, b.decideWithin(time.Nanosecond, refunded.undo()).Err, store.ErrLate)
	assert.True(t, b.State().Up, "a caller's deadline is no evidence against Redis")

	server.Thaw()
	testenv.Eventually(t, "the undo, which nobody waits for", func() bool { return b.used("refunded") == 0 })
	assert.Zero(t, b.used("a"))
}

func TestAFullQueueIsLate(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	b := connect(t, server.URL)
	jam(b, server)
	for range queueOps {
		b.post(take("a", 1, 1))
	}
	require.ErrorIs(t, b.decide(take("a", 1, 1)).Err, store.ErrLate)
	assert.Equal(t, queueOps, b.queued())
	assert.True(t, b.seen.saw(queueFull))
}

func BenchmarkDecide(b *testing.B) {
	server := redistest.Start(b)
	for _, scheme := range []string{"redis", "redis+proxy"} {
		for _, counters := range []int{1, 3} {
			b.Run(fmt.Sprintf("%s/%d counters", scheme, counters), func(b *testing.B) {
				backend := connect(b, scheme+"://"+server.Addr)
				var next atomic.Uint32
				b.ReportAllocs()
				b.SetParallelism(64)
				b.ResetTimer()
				b.RunParallel(func(pb *testing.PB) {
					request, results := store.Request{Split: scheme != "redis"}, make([]store.Result, counters)
					for i := range counters {
						request.Ops = append(request.Ops, take(fmt.Sprint(i), 1, 1e9).Op)
					}
					for pb.Next() {
						n := next.Add(1)
						for i := range request.Ops {
							request.Ops[i].Counter[0], request.Ops[i].Counter[1] = byte(n), byte(n>>8)
						}
						backend.Do(request, results)
					}
				})
				b.ReportMetric(float64(backend.seen.checks.Load())/float64(backend.seen.batches.Load()), "checks/batch")
			})
		}
	}
}
