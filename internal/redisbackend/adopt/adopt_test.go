package adopt

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/redisbackend"
	"envoy-rls/internal/redisbackend/redisconn"
	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// Most limits here are for a year, so that a test is unlikely to meet the end of a window.
const rules = `
domain: shop
descriptors:
  - {key: user, rate_limit: {requests_per_unit: 1000, unit: year, cooldown: 1h}}
  - {key: monthly, rate_limit: {requests_per_unit: 1000, unit: month}}
  - {key: hourly, rate_limit: {requests_per_unit: 1000, unit: hour}}
  - {key: bucket, rate_limit: {requests_per_unit: 1000, unit: year, algorithm: token_bucket}}
  - {key: sliding, rate_limit: {requests_per_unit: 1000, unit: year, algorithm: sliding_counter}}
  - {key: log, rate_limit: {requests_per_unit: 1000, unit: year, algorithm: sliding_log}}
  - {key: export, rate_limit: {requests_per_unit: 1000, unit: year, cost: 10}}
  - {key: region, rate_limit: {requests_per_unit: 1000, unit: year, count_by: []}}
`

const prefix = "old:"

func parse(t *testing.T, text string) *limits.RuleSet {
	t.Helper()
	return configtest.Rules(t, "rules.yaml", text)
}

func connect(t *testing.T, url string) *redisbackend.Backend {
	t.Helper()
	target, err := redisconn.ParseURL(url)
	require.NoError(t, err)
	backend, err := redisbackend.New(redisbackend.Options{Options: redisconn.Options{Target: target, Prefix: prefix, Timeout: time.Minute}})
	require.NoError(t, err)
	var running sync.WaitGroup
	running.Go(func() { backend.Run(t.Context()) })
	t.Cleanup(running.Wait)
	testenv.Eventually(t, "Redis", func() bool { return backend.State().Up })
	return backend
}

// replica is an engine that adopts. Its clock moves only when a test moves it.
type replica struct {
	*engine.Engine
	t       *testing.T
	redis   Redis
	adopter *Adopter
	now     time.Time
}

func newReplica(t *testing.T, r Redis) *replica {
	t.Helper()
	adopter := New(Options{Redis: r, Prefix: prefix, Timeout: time.Minute, Logger: zap.NewNop()})
	core := engine.New(engine.Options{Store: r, Adopter: adopter})
	core.SetRules(parse(t, rules))
	return &replica{Engine: core, t: t, redis: r, adopter: adopter, now: time.Now()}
}

// countAsReference adds hits to a key, given as "key_value", in the window of a unit.
func (r *replica) countAsReference(entries string, unit limits.Unit, hits int) {
	r.t.Helper()
	seconds := int64(unit.Length().Seconds())
	r.add(fmt.Sprintf("%sshop_%s_%d", prefix, entries, r.now.Unix()/seconds*seconds), hits)
}

func (r *replica) add(key string, hits int) {
	r.t.Helper()
	require.NoError(r.t, r.redis.Command(r.t.Context(), key, "incrby", key, hits).Err())
}

func callFor(descriptor string) *limits.Call {
	key, value, _ := strings.Cut(descriptor, "=")
	return &limits.Call{Domain: "shop", Descriptors: []limits.Descriptor{{Entries: []limits.Entry{{Key: key, Value: value}}}}}
}

func (r *replica) decide(call *limits.Call) *engine.Verdict {
	return r.Decide(call, r.now)
}

// used makes a call, and returns what has then been used of the 1000.
func (r *replica) used(descriptor string) int {
	c := r.decide(callFor(descriptor)).Outcomes[0]
	assert.NoError(r.t, c.Err)
	return 1000 - int(c.Left)
}

func TestRacingReplicasAdoptOnce(t *testing.T) {
	for topology, start := range map[string]func(*testing.T) string{
		"single":    func(t *testing.T) string { return testenv.StartRedis(t).URL },
		"Sentinel":  func(t *testing.T) string { return redistest.StartSentinels(t, 1).URL },
		"Cluster":   func(t *testing.T) string { return redistest.StartCluster(t, 3).URL },
		"twemproxy": func(t *testing.T) string { return redistest.StartTwemproxy(t).URL },
		"Envoy":     func(t *testing.T) string { return redistest.StartEnvoyProxy(t).URL },
	} {
		t.Run(topology, func(t *testing.T) {
			t.Parallel()
			const users, callsEach = 20, 3
			url := start(t)
			replicas := []*replica{newReplica(t, connect(t, url)), newReplica(t, connect(t, url)), newReplica(t, connect(t, url))}
			for user := range users {
				replicas[0].countAsReference(fmt.Sprint("user_", user), limits.Year, 100+user)
			}

			var calls sync.WaitGroup
			for user := range users {
				for i := range callsEach * len(replicas) {
					calls.Go(func() { replicas[i%len(replicas)].used(fmt.Sprint("user=", user)) })
				}
			}
			calls.Wait()

			latecomer := newReplica(t, connect(t, url))
			for user := range users {
				assert.Equal(t, 100+user+callsEach*len(replicas)+1, latecomer.used(fmt.Sprint("user=", user)))
			}
		})
	}
}

func TestWhatIsAdopted(t *testing.T) {
	t.Parallel()
	r := newReplica(t, connect(t, testenv.StartRedis(t).URL))
	for _, c := range []struct {
		key  string
		unit limits.Unit
		want int
	}{
		{"user", limits.Year, 41},
		{"monthly", limits.Month, 41},
		{"bucket", limits.Year, 41},
		{"sliding", limits.Year, 41},
		{"export", limits.Year, 410},
		{"hourly", limits.Hour, 1},
		{"log", limits.Year, 1},
	} {
		r.countAsReference(c.key+"_a", c.unit, 40)
		assert.Equal(t, c.want, r.used(c.key+"=a"), c.key)
	}

	t.Run("a calendar month", func(t *testing.T) {
		year, month, _ := r.now.UTC().Date()
		r.add(fmt.Sprint(prefix, "shop_monthly_b_", time.Date(year, month, 1, 0, 0, 0, 0, time.UTC).Unix()), 40)
		assert.Equal(t, 41, r.used("monthly=b"))
	})
	t.Run("each count that now shares a counter", func(t *testing.T) {
		r.countAsReference("region_eu", limits.Year, 40)
		r.countAsReference("region_us", limits.Year, 30)
		assert.Equal(t, []int{41, 72}, []int{r.used("region=eu"), r.used("region=us")})
	})
	t.Run("a descriptor's own limit", func(t *testing.T) {
		r.countAsReference("own_a", limits.Year, 40)
		call := callFor("own=a")
		call.Descriptors[0].Limit = limits.Rate{Amount: 50, Unit: limits.Year}
		assert.EqualValues(t, 9, r.decide(call).Outcomes[0].Left)
	})
	t.Run("a spent quota, even by more than any amount", func(t *testing.T) {
		r.countAsReference("user_spent", limits.Year, 1<<62)
		v := r.decide(callFor("user=spent"))
		assert.Equal(t, engine.Refused, v.Code)
		assert.Equal(t, engine.OverLimit, v.Reason, "adopting starts no cooldown")
	})
}

func TestHitsDuringARollingSwapFollow(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r := newReplica(t, connect(t, server.URL))
	assert.Equal(t, 1, r.used("user=u1"))

	r.countAsReference("user_u1", limits.Year, 40)
	assert.Equal(t, 2, r.used("user=u1"), "the count is not read for every call")
	r.now = r.now.Add(lookEvery)
	assert.Equal(t, 43, r.used("user=u1"))

	r.countAsReference("user_u1", limits.Year, 7)
	r.now = r.now.Add(lookEvery)
	assert.Equal(t, 51, r.used("user=u1"))

	theirs, marks := server.Keys(prefix+"shop_*"), server.Keys(prefix+"rls:adopted:*")
	require.Len(t, marks, 1)
	assert.Equal(t, "47", server.Do("get", theirs[0]).Val(), "a rollback finds the count as it was")
	assert.Equal(t, windowsOf(limits.Year, r.now)[0].end.Add(-lastMoments).Unix(), server.Do("expiretime", marks[0]).Val())
}

func TestUsageShowsWhatIsAdoptedBeforeTheNextCall(t *testing.T) {
	r := newReplica(t, connect(t, testenv.StartRedis(t).URL))
	r.countAsReference("user_a", limits.Year, 70)
	readings, err := r.Usage("shop", callFor("user=a").Descriptors, r.now)
	require.NoError(t, err)
	assert.InDelta(t, 70, readings[0].Limits[0].Current.Used, 0)
	assert.Equal(t, 71, r.used("user=a"))
}

// readCounter counts the adopter's GETs, which Redis's statistics do not tell from those of scripts.
type readCounter struct {
	Redis
	reads atomic.Int64
}

func (c *readCounter) Command(ctx context.Context, key string, args ...any) *redis.Cmd {
	if args[0] == "get" {
		c.reads.Add(1)
	}
	return c.Redis.Command(ctx, key, args...)
}

func TestReadingStopsWithTheWindowsThatTheReferenceCountedIn(t *testing.T) {
	server := redistest.Start(t)
	backend := &readCounter{Redis: connect(t, server.URL)}
	reads := func(r *replica, descriptor string) int64 {
		before := backend.reads.Load()
		r.decide(callFor(descriptor))
		return backend.reads.Load() - before
	}
	first := newReplica(t, backend)
	first.adopter.share(t.Context())
	assert.Positive(t, reads(first, "monthly=a"))

	swapped := time.Now().AddDate(0, 0, -33).UnixMilli()
	server.Do("set", prefix+"rls:adopting", swapped)
	later := newReplica(t, backend)
	later.adopter.share(t.Context())
	assert.Zero(t, reads(later, "monthly=a"), "also on a replica that has only just started")

	server.Do("del", prefix+"rls:adopting")
	later.adopter.share(t.Context())
	assert.Equal(t, fmt.Sprint(swapped), server.Do("get", prefix+"rls:adopting").Val(), "a loss of Redis's data does not start it again")
	assert.Positive(t, server.Do("pttl", prefix+"rls:adopting").Val(), "a return to the reference does")
}

func TestACountThatStandsStillIsReadLessAndLessOften(t *testing.T) {
	backend := &readCounter{Redis: connect(t, testenv.StartRedis(t).URL)}
	r := newReplica(t, backend)
	for range 720 {
		r.now = r.now.Add(lookEvery)
		r.decide(callFor("user=a"))
	}
	assert.Positive(t, backend.reads.Load())
	assert.Less(t, backend.reads.Load(), int64(40))
}

func TestResetIsNotUndone(t *testing.T) {
	t.Parallel()
	backend := connect(t, testenv.StartRedis(t).URL)
	r := newReplica(t, backend)
	r.countAsReference("user_u1", limits.Year, 40)
	_, err := r.Reset(callFor("user=u1"), r.now)
	require.NoError(t, err)
	assert.Equal(t, 1, newReplica(t, backend).used("user=u1"))
}

func TestAWindowThatRedisKnowsIsOverIsNotAdopted(t *testing.T) {
	t.Parallel()
	r := newReplica(t, connect(t, testenv.StartRedis(t).URL))
	r.now = windowsOf(limits.Year, r.now)[0].start.Add(-time.Second) // This replica's clock is behind.
	r.countAsReference("user_u1", limits.Year, 40)
	assert.Equal(t, 1, r.used("user=u1"))
}

func TestAFailedLookIsRepeatedAndStopsNoCall(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r := newReplica(t, connect(t, server.URL))
	r.countAsReference("user_u1", limits.Year, 40)
	key := server.Keys(prefix + "shop_*")[0]

	server.Do("set", key, "not a number")
	assert.Equal(t, 1, r.used("user=u1"))
	server.Do("set", key, 40)
	assert.Equal(t, 42, r.used("user=u1"))
}

func TestALongValueDoesNotTakeAProxyDown(t *testing.T) {
	t.Parallel()
	r := newReplica(t, connect(t, redistest.StartTwemproxy(t).URL))
	long := "user=" + strings.Repeat("x", 60<<10)
	assert.Equal(t, []int{1, 2, 1}, []int{r.used(long), r.used(long), r.used("user=u1")})
}

func TestALostReplyChargesNothingTwice(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	relay := redistest.StartRelay(t, server.Addr)
	backend := connect(t, "redis://"+relay.Addr)
	r := newReplica(t, backend)
	r.countAsReference("user_u1", limits.Year, 40)

	relay.LoseReply("rls:adopted:")
	r.decide(callFor("user=u1"))
	require.True(t, relay.Lost())
	testenv.Eventually(t, "Redis", func() bool { return backend.State().Up })
	assert.LessOrEqual(t, r.used("user=u1"), 2, "the claim may have been another replica's")
}

// slowReads holds back the reading of counts.
type slowReads struct {
	Redis
	release chan struct{}
}

func (s slowReads) Command(ctx context.Context, key string, args ...any) *redis.Cmd {
	<-s.release
	return s.Redis.Command(ctx, key, args...)
}

func TestImpatientCallsDoNotWaitForSlowLooks(t *testing.T) {
	t.Parallel()
	backend := connect(t, testenv.StartRedis(t).URL)
	newReplica(t, backend).countAsReference("user_0", limits.Year, 40)
	slow := slowReads{backend, make(chan struct{})}
	adopter := New(Options{Redis: slow, Prefix: prefix, Timeout: time.Minute, Logger: zap.NewNop()})
	r := newReplica(t, backend)
	r.Engine = engine.New(engine.Options{Store: backend, Adopter: adopter})
	r.SetRules(parse(t, "failure_mode: closed"+rules))
	running := func() int {
		adopter.mu.Lock()
		defer adopter.mu.Unlock()
		return adopter.running
	}

	for user := range maxRunning + 10 {
		call := callFor(fmt.Sprint("user=", user))
		call.Timeout = time.Microsecond // Long past: the replica's clock stands still.
		r.decide(call)
	}
	assert.Equal(t, maxRunning, running())

	close(slow.release)
	testenv.Eventually(t, "the looks to end", func() bool { return running() == 0 })
	assert.Equal(t, 41, r.used("user=0"), "the look went on without its call")
}
