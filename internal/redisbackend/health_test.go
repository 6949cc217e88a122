package redisbackend

import (
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/fleet/board/boardtest"
	"envoy-rls/internal/redisbackend/redisconn"
	"envoy-rls/internal/store"
	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
)

func shortTimeout(o *Options) { o.Timeout = redisconn.DefaultTimeout }

func shortDownAfter(o *Options) { o.DownAfter = redisconn.DefaultDownAfter }

func (r *running) awaitHealth(health redisconn.Health) {
	r.tb.Helper()
	testenv.Eventually(r.tb, "the shard's health to change", func() bool { return r.Layout().Sole().Status().Health == health })
}

// insist sends a check until Redis decides it, for tests whose timeout a busy machine may exceed.
func (r *running) insist(c *check) *check {
	r.tb.Helper()
	testenv.Eventually(r.tb, "Redis to decide", func() bool {
		require.NotErrorIs(r.tb, r.decide(c).Err, store.ErrDown)
		return c.Err == nil
	})
	return c
}

func (r *running) assertNeverDown() {
	r.tb.Helper()
	assert.Empty(r.tb, r.logs.FilterMessageSnippet("Failure modes apply").All())
}

func TestSilenceForTheTimeoutIsLate(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	b := connect(t, server.URL, shortTimeout)
	b.insist(take("warm", 5, 100))
	server.Freeze()
	require.ErrorIs(t, b.decide(take("a", 1, 100)).Err, store.ErrLate)
	b.awaitHealth(redisconn.Late)

	b.post(take("b", 1, 100)) // It would wait for an hour.
	assert.Zero(t, b.queued())
	require.ErrorIs(t, b.Command(t.Context(), "k", "get", "k").Err(), store.ErrLate)
	assert.True(t, b.State().Up)

	server.Thaw()
	b.insist(take("warm", 0, 100))
	assert.Empty(t, server.Keys(key("b")))
	b.assertNeverDown()
}

func TestLongSilenceIsDown(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	b := connect(t, server.URL, shortTimeout, shortDownAfter)
	server.Freeze()
	frozen := time.Now()
	require.ErrorIs(t, b.decide(take("a", 1, 100)).Err, store.ErrLate)
	b.awaitHealth(redisconn.Down)
	assert.Greater(t, b.State().Shards[0].Since.Sub(frozen), redisconn.DefaultDownAfter)
	require.ErrorIs(t, b.decide(take("b", 1, 100)).Err, store.ErrDown)
	require.ErrorIs(t, b.decideWithin(time.Nanosecond, take("b", 1, 100)).Err, store.ErrDown)
	require.ErrorIs(t, b.Command(t.Context(), "k", "get", "k").Err(), store.ErrDown)

	server.Thaw()
	b.awaitUp()
	assert.Empty(t, server.Keys(key("b")))
}

// The timeout is longer than the test's patience.
func TestACallDoesNotOutwaitARedisThatIsDown(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	b := connect(t, server.URL, shortDownAfter)
	server.Freeze()
	assert.ErrorIs(t, b.decide(take("a", 1, 100)).Err, store.ErrDown)
}

func TestASilentFirstContactIsLateAndThenDown(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	server.Freeze()
	require.ErrorIs(t, launch(t, server.URL, shortTimeout).decide(take("a", 1, 1)).Err, store.ErrLate)

	launched := time.Now()
	require.ErrorIs(t, launch(t, server.URL, shortDownAfter).decide(take("a", 1, 1)).Err, store.ErrDown)
	assert.Greater(t, time.Since(launched), redisconn.DefaultDownAfter)
}

func TestStrandedConnectionsAreReplaced(t *testing.T) {
	t.Parallel()
	relay := redistest.StartRelay(t, redistest.Start(t).Addr)
	b := connect(t, relay.Addr, shortTimeout)
	b.insist(take("a", 1, 100))
	relay.Strand()
	b.insist(take("b", 1, 100))
	b.awaitLog("on a new connection")
	b.assertNeverDown()
}

func TestIdleConnectionsThatTheServerClosesCostNoCall(t *testing.T) {
	t.Parallel()
	ca := testenv.NewCA(t)
	server, addr := redistest.StartTLS(t, ca)
	for name, b := range map[string]*running{"plain": connect(t, server.URL), "TLS": connect(t, "rediss://"+addr, trusting(ca))} {
		for range 10 {
			var calls sync.WaitGroup
			for range 20 {
				calls.Go(func() { assert.NoError(t, b.decide(take(name, 1, 1000)).Err, name) })
			}
			calls.Wait()
			server.Do("client", "kill", "type", "normal")
		}
		assert.Equal(t, 200, b.used(name))
		b.assertNeverDown()
	}
}

func TestAConnectionThatBreaksDuringTheLoginCostsNoCall(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	addUser(server, "u1 on >secret ~* +@all")
	relay := redistest.StartRelay(t, server.Addr)
	b := connect(t, "redis://u1:secret@"+relay.Addr)
	testenv.Eventually(t, "the policy to be read", func() bool { return b.State().Eviction.Known })

	server.Freeze() // This keeps the one open connection busy.
	b.post(take("a", 1, 100))
	testenv.Eventually(t, "a sender to take the job", func() bool { return b.queued() == 0 })
	relay.HangUpOn("secret")
	var call sync.WaitGroup
	call.Go(func() { assert.NoError(t, b.decide(take("a", 7, 100)).Err) })
	testenv.Eventually(t, "a second login", relay.HungUp)
	server.Thaw()
	call.Wait()
	testenv.Eventually(t, "both charges, once each", func() bool { return b.used("a") == 8 })
}

func TestEveryExchangeGetsAConnectionWhenItNeedsOne(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	b := connect(t, server.URL)
	shard := b.Layout().Sole()
	testenv.Eventually(t, "one connection beside the test's", func() bool { return server.Info("connected_clients") == "2" })

	var exchanges sync.WaitGroup
	for range redisconn.Exchanges {
		exchanges.Go(func() {
			c := &redisconn.Command{Args: []any{"blpop", "list", 0}}
			shard.Exchange(shard.Status(), []*redisconn.Command{c})
			assert.Equal(t, redisconn.Answered, c.Fate)
		})
	}
	testenv.Eventually(t, "all to be in flight", func() bool { return server.Info("blocked_clients") == strconv.Itoa(redisconn.Exchanges) })
	for range redisconn.Exchanges {
		server.Do("rpush", "list", "item")
	}
	exchanges.Wait()
}

func TestItStartsWithoutRedisAndOutlivesRestarts(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	server.Kill()
	b := launch(t, server.URL)
	for range 2 {
		require.ErrorIs(t, b.decide(take("a", 1, 100)).Err, store.ErrDown)
		testenv.Eventually(t, "the observer to hear", func() bool { return b.seen.down.Load() == 1 })
		server.Restart()
		b.awaitUp()
		assert.EqualValues(t, 99, b.decide(take("a", 1, 100)).Left)
		assert.Equal(t, redisconn.Single, b.State().Topology)
		server.Kill()
	}
}

func TestTheFirstCallWaitsForTheFirstConnection(t *testing.T) {
	t.Parallel()
	assert.NoError(t, launch(t, redistest.Start(t).URL).decide(take("a", 1, 1)).Err)
}

func TestAServerWithNoRoomForAnotherConnectionIsNotDown(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	b := connect(t, server.URL)
	testenv.Eventually(t, "the policy to be read", func() bool { return b.State().Eviction.Known })
	go b.Command(t.Context(), "list", "blpop", "list", 0)
	testenv.Eventually(t, "the one connection to be busy", func() bool { return server.Info("blocked_clients") == "1" })
	server.Do("config", "set", "maxclients", 1)
	for start := time.Now(); time.Since(start) < 200*time.Millisecond; time.Sleep(10 * time.Millisecond) {
		require.ErrorIs(t, b.decide(take("a", 1, 100)).Err, store.ErrLate)
	}
	b.assertNeverDown()
}

func TestAChargeWhoseReplyIsLostIsNotSentAgain(t *testing.T) {
	t.Parallel()
	relay := redistest.StartRelay(t, redistest.Start(t).Addr)
	b := connect(t, relay.Addr)
	relay.LoseReply(key("a"))
	require.ErrorIs(t, b.decide(take("a", 7, 100)).Err, store.ErrLate)
	assert.Equal(t, 7, b.used("a"))
	b.assertNeverDown()
}

func TestAServerThatDiesDuringACallIsDownWithoutAnother(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	b := connect(t, server.URL)
	jam(b, server)
	server.Kill()
	b.awaitHealth(redisconn.Down)
}

func TestACallFollowsAnAddressToTheNewPrimary(t *testing.T) {
	t.Parallel()
	old, successor := redistest.Start(t), redistest.Start(t)
	relay := redistest.StartRelay(t, old.Addr)
	b := connect(t, relay.Addr)
	require.NoError(t, b.decide(take("a", 1, 100)).Err)

	relay.Retarget(successor.Addr)
	old.Follow(successor)
	require.NoError(t, b.decide(take("b", 7, 100)).Err)
	assert.Equal(t, 7, b.used("b"))
	assert.Len(t, successor.Keys(key("b")), 1)
}

func TestOutOfMemoryIsLateNotDown(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	before := connect(t, server.URL)
	server.Do("config", "set", "maxmemory", 1)
	during := connect(t, server.URL)
	for _, b := range []*running{before, during} {
		require.ErrorIs(t, b.decide(take("a", 1, 100)).Err, store.ErrLate)
		b.awaitLog("out of memory")
		boardtest.CountAndSum(t, b.Board("numbers"))
		require.NoError(t, b.Board("reports").Post(t.Context(), board.Note{Name: "a", Body: []byte("x"), TTL: time.Minute}))
		assert.True(t, b.State().Shards[0].Full)
	}

	server.Do("config", "set", "maxmemory", 0)
	testenv.Eventually(t, "the server to be known as one primary", func() bool { return during.State().Topology == redisconn.Single })
	assert.EqualValues(t, 99, during.decide(take("a", 1, 100)).Left)
}

func TestEvictionIsWarnedOf(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	for _, c := range []struct{ maxmemory, policy, want string }{
		{"0", "allkeys-lru", ""}, {"1gb", "noeviction", ""}, {"1gb", "volatile-lru", "volatile-lru"},
	} {
		server.Do("config", "set", "maxmemory", c.maxmemory, "maxmemory-policy", c.policy)
		b := connect(t, server.URL)
		testenv.Eventually(t, "the policy to be read", func() bool { return b.State().Eviction.Known })
		assert.Equal(t, c.want, b.State().Eviction.Policy)
		if c.want != "" {
			b.awaitLog("may evict")
		} else {
			assert.Empty(t, b.logs.FilterMessageSnippet("evict").All())
		}
		testenv.Eventually(t, "the observer to hear", func() bool { return b.seen.evicts.Load() == (c.want != "") })
	}
}

// The backend's timeout is longer than the test's patience.
func TestItStopsWithRedisFrozen(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	b := connect(t, server.URL)
	jam(b, server)
	connecting := launch(t, server.URL)
	var stopped atomic.Bool
	go func() {
		var all sync.WaitGroup
		all.Go(func() { assert.ErrorIs(t, b.decide(take("a", 1, 1)).Err, store.ErrDown) })
		all.Go(b.stop)
		all.Go(connecting.stop)
		all.Wait()
		stopped.Store(true)
	}()
	testenv.Eventually(t, "the backends to stop", stopped.Load)
	assert.ErrorIs(t, b.decide(take("a", 1, 1)).Err, store.ErrDown)
}
