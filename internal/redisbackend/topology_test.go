package redisbackend

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/board/boardtest"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/redisbackend/redisconn"
	"envoy-rls/internal/store"
	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
)

type deployment struct {
	url       string
	topology  redisconn.Topology // that the backend should find
	primaries []*redistest.Server
}

var deployments = map[string]func(t *testing.T) deployment{
	"one server": func(t *testing.T) deployment {
		s := redistest.Start(t)
		return deployment{s.URL, redisconn.Single, []*redistest.Server{s}}
	},
	"a socket": func(t *testing.T) deployment {
		dir, err := os.MkdirTemp("", "") //nolint:usetesting // t.TempDir is too long a path for a socket.
		require.NoError(t, err)
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		path := filepath.Join(dir, "redis.sock")
		return deployment{"unix://" + path, redisconn.Single, []*redistest.Server{redistest.Start(t, "--unixsocket", path)}}
	},
	"Sentinel": func(t *testing.T) deployment {
		s := redistest.StartSentinels(t, 1)
		return deployment{s.URL, redisconn.Sentinel, []*redistest.Server{s.Primary}}
	},
	"Cluster": func(t *testing.T) deployment {
		c := redistest.StartCluster(t, 3)
		return deployment{c.URL, redisconn.Cluster, c.Primaries}
	},
	"a Cluster node called single": func(t *testing.T) deployment {
		c := redistest.StartCluster(t, 2)
		return deployment{c.Primaries[0].URL, redisconn.Cluster, c.Primaries}
	},
	"Envoy's proxy called single": func(t *testing.T) deployment {
		p := redistest.StartEnvoyProxy(t)
		return deployment{p.URL, redisconn.Proxy, p.Shards}
	},
	"twemproxy called single": func(t *testing.T) deployment {
		p := redistest.StartTwemproxy(t)
		return deployment{p.URL, redisconn.Proxy, p.Shards}
	},
}

func TestEveryTopology(t *testing.T) {
	t.Parallel()
	for name, start := range deployments {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := start(t)
			replicas := []*running{connect(t, d.url), connect(t, d.url), connect(t, d.url)}
			b := replicas[0]
			assert.Equal(t, d.topology, b.State().Topology)

			countsExactly(t, replicas)
			reservesAndSettles(t, replicas[0], replicas[1])
			for _, s := range d.primaries {
				s.Do("script", "flush")
			}
			manyCountersInACall(t, b)
			for _, s := range d.primaries {
				assert.NotEmpty(t, s.Keys("*"), "every primary has counters")
				immortal := s.Do("eval", `local n = 0 for _, k in ipairs(redis.call('keys', '*')) do
					if redis.call('pttl', k) == -1 then n = n + 1 end end return n`, 0)
				assert.EqualValues(t, 0, immortal.Val(), "keys without an expiry")
			}

			require.NoError(t, b.Command(t.Context(), "plain", "set", "plain", 7).Err())
			assert.Equal(t, "7!", b.Eval(t.Context(), "return redis.call('get', KEYS[1]) .. ARGV[1]", "plain", "!").Val())

			boardtest.CountAndSum(t, b.Board("numbers"))
		})
	}
}

// countsExactly has ten users, limited to 4 each, send 60 calls each at once, all from one shared budget.
func countsExactly(t *testing.T, replicas []*running) {
	rules := configtest.Rules(t, "rules.yaml", `{domain: d, algorithm: token_bucket, descriptors: [
		{key: user, rate_limit: {requests_per_unit: 4, unit: year}}, {key: site, rate_limit: {requests_per_unit: 1000, unit: year}}]}`)
	var engines []*engine.Engine
	for _, b := range replicas {
		engines = append(engines, engine.New(engine.Options{Store: b}))
		engines[len(engines)-1].SetRules(rules)
	}
	site := limits.Descriptor{Entries: []limits.Entry{{Key: "site"}}}
	var admitted atomic.Int64
	var calls sync.WaitGroup
	for i := range 600 {
		calls.Go(func() {
			user := limits.Descriptor{Entries: []limits.Entry{{Key: "user", Value: fmt.Sprint(i % 10)}}}
			v := engines[i%len(engines)].Decide(&limits.Call{Domain: "d", Descriptors: []limits.Descriptor{user, site}}, time.Now())
			if assert.NotEqual(t, engine.BackendFailure, v.Reason) && v.Code == engine.Allowed {
				admitted.Add(1)
			}
		})
	}
	calls.Wait()
	assert.EqualValues(t, 40, admitted.Load())
	v, err := engines[0].Inspect(&limits.Call{Domain: "d", Descriptors: []limits.Descriptor{site}}, time.Now())
	require.NoError(t, err)
	assert.EqualValues(t, 960, v.Outcomes[0].Left, "refused calls spend nothing")
}

// manyCountersInACall would find a counter on the wrong shard, since it reads each one back alone.
func manyCountersInACall(t *testing.T, b *running) {
	var checks []*check
	for i := range 40 {
		checks = append(checks, take(fmt.Sprint("many", i), 3, 10))
	}
	b.decide(checks...)
	for i := range checks {
		require.NoError(t, checks[i].Err)
		assert.Equal(t, 3, b.used(fmt.Sprint("many", i)))
	}
}

func TestAProxyWithADeadShardServesTheOther(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testenv.TB) *redistest.Proxy{
		"Envoy": redistest.StartEnvoyProxy, "twemproxy": redistest.StartTwemproxy,
	} {
		t.Run(name, func(t *testing.T) {
			proxy := start(t)
			b := connect(t, proxy.URL)
			proxy.Shards[0].Kill()
			outcomes := map[error]int{}
			for i := range 60 {
				outcomes[b.decide(take(fmt.Sprint(i), 1, 1)).Err]++
			}
			inDoubt := 0
			for err, count := range outcomes {
				if errors.As(err, new(*store.UnansweredError)) {
					assert.ErrorIs(t, err, store.ErrDown)
					inDoubt += count
				}
			}
			assert.LessOrEqual(t, inDoubt, 1, "only the first can have been with the server")
			assert.Positive(t, outcomes[store.ErrDown])
			assert.Equal(t, 60, outcomes[nil]+outcomes[store.ErrDown]+inDoubt)
			assert.Positive(t, outcomes[nil])
		})
	}
}

func TestAProxyWithAHungShardServesTheOther(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testenv.TB) *redistest.Proxy{
		"Envoy": redistest.StartEnvoyProxy, "twemproxy": redistest.StartTwemproxy,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy := start(t)
			b := connect(t, proxy.URL, shortTimeout, shortDownAfter)
			var checks []*check
			hung := map[*check]bool{}
			for i := range 24 {
				checks = append(checks, b.insist(take(fmt.Sprint(i), 1, 1e6)))
				hung[checks[i]] = len(proxy.Shards[0].Keys(key(fmt.Sprint(i)))) == 1
			}
			failing := func(want map[*check]bool) bool {
				b.decide(checks...)
				return !slices.ContainsFunc(checks, func(c *check) bool { return (c.Err != nil) != want[c] })
			}

			proxy.Shards[0].Freeze()
			frozen := time.Now()
			testenv.Eventually(t, "only the hung keys to fail, for longer than silence may last", func() bool {
				return failing(hung) && time.Since(frozen) > 2*redisconn.DefaultDownAfter
			})
			connect(t, proxy.URL, shortDownAfter).assertNeverDown()
			proxy.Shards[0].Thaw()
			testenv.Eventually(t, "no key to fail", func() bool { return failing(nil) })
			b.assertNeverDown()

			proxy.Shards[0].Freeze()
			proxy.Shards[1].Freeze()
			testenv.Eventually(t, "a proxy with no server to be down", func() bool { return errors.Is(b.decide(checks...).Err, store.ErrDown) })
		})
	}
}

func TestARedirectToAHungNodeHoldsUpNoOtherCall(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 1)
	healthy, hung := cluster.Primaries[0], cluster.AddNode()
	b := connect(t, cluster.URL)
	cluster.MoveSlot(cluster.Slot(key("moved")), healthy, hung, func() {
		hung.Freeze()
		defer hung.Thaw()
		for range 2 * redisconn.Exchanges {
			b.post(take("moved", 1, 1000))
			require.NoError(t, b.decide(take("stays", 1, 1000)).Err)
		}
	})
	testenv.Eventually(t, "the redirected charges, once each", func() bool { return b.used("moved") == 2*redisconn.Exchanges })
}

func TestAServerThatRefusesCLIENTIsIdentified(t *testing.T) {
	t.Parallel()
	server, cluster := redistest.Start(t, "--rename-command", "client", ""), redistest.StartCluster(t, 2, "--rename-command", "client", "")
	assert.Equal(t, redisconn.Single, connect(t, server.URL).State().Topology)
	b := connect(t, cluster.Primaries[0].URL)
	assert.Equal(t, redisconn.Cluster, b.State().Topology)
	manyCountersInACall(t, b)
}

func TestADroppedConnectionMisleadsNoIdentification(t *testing.T) {
	t.Parallel()
	for want, server := range map[redisconn.Topology]*redistest.Server{
		redisconn.Single: redistest.Start(t), redisconn.Cluster: redistest.StartCluster(t, 2).Primaries[0],
	} {
		for _, command := range []string{"ping", "return 1", "slots"} {
			relay := redistest.StartRelay(t, server.Addr)
			relay.HangUpOn(command)
			b := connect(t, relay.Addr)
			assert.True(t, relay.HungUp(), command)
			assert.Equal(t, want, b.State().Topology, command)
			b.assertNeverDown()
		}
	}
}

// The address leads to one kind of server while it is identified, and then to another.
func TestAWrongGuessIsCorrected(t *testing.T) {
	t.Parallel()
	proxy := strings.TrimPrefix(redistest.StartTwemproxy(t).URL, "redis://")
	mislead := func(first, then string) (*running, *redistest.Relay) {
		relay := redistest.StartRelay(t, first)
		b := connect(t, relay.Addr)
		testenv.Eventually(t, "the policy to be read", func() bool { return b.State().Eviction.Known })
		relay.Retarget(then)
		relay.HangUpOn(key("last"))
		require.ErrorIs(t, b.decide(take("last", 1, 1)).Err, store.ErrLate)
		return b, relay
	}

	t.Run("by MOVED", func(t *testing.T) {
		for _, first := range []string{proxy, redistest.Start(t).Addr} {
			b, _ := mislead(first, redistest.StartCluster(t, 2).Primaries[0].Addr)
			for i := range 40 {
				require.NoError(t, b.decide(take(fmt.Sprint(i), 1, 1)).Err)
			}
			assert.Equal(t, redisconn.Cluster, b.State().Topology)
			b.assertNeverDown()
		}
	})

	t.Run("by READONLY", func(t *testing.T) {
		old, successor := redistest.Start(t), redistest.Start(t)
		b, relay := mislead(proxy, old.Addr)
		require.NoError(t, b.decide(take("a", 1, 100)).Err)
		require.Equal(t, redisconn.Proxy, b.State().Topology)
		relay.Retarget(successor.Addr)
		old.Follow(successor)
		require.NoError(t, b.decide(take("b", 7, 100)).Err)
		assert.Len(t, successor.Keys(key("b")), 1)
		assert.Equal(t, redisconn.Single, b.State().Topology)
	})
}

func TestCluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2)
	first, second := cluster.Primaries[0], cluster.Primaries[1]
	b := connect(t, cluster.URL)

	t.Run("a prefix with a tag keeps to one shard", func(t *testing.T) {
		tagged := connect(t, cluster.URL, func(o *Options) { o.Prefix = "{tag}" })
		manyCountersInACall(t, tagged)
		assert.Zero(t, len(first.Keys("{tag}*"))*len(second.Keys("{tag}*")))
	})

	t.Run("a slot moves to a new node", func(t *testing.T) {
		name, node := b.nameOn(first.Addr), cluster.AddNode()
		charge := func() { require.NoError(t, b.decide(take(name, 1, 100)).Err) }
		charge()
		cluster.MoveSlot(cluster.Slot(key(name)), first, node, charge)
		charge()
		assert.Equal(t, 3, b.used(name))
		testenv.Eventually(t, "the new shard", func() bool { return len(b.State().Shards) == 3 })
	})

	t.Run("one shard is down", func(t *testing.T) {
		dead, alive := b.nameOn(second.Addr), b.nameOn(first.Addr)
		second.Kill()
		checks := []*check{take(dead, 1, 100), take(alive, 1, 100)}
		b.decide(checks...)
		require.ErrorIs(t, checks[0].Err, store.ErrDown)
		require.NoError(t, checks[1].Err)
		assert.Equal(t, 1, b.used(alive))
		testenv.Eventually(t, "one shard to be reported down", func() bool { return b.seen.down.Load() == 1 })
		assert.False(t, b.State().Up)
	})
}

func TestSentinel(t *testing.T) {
	t.Parallel()
	s := redistest.StartSentinels(t, 1)
	b := connect(t, s.URL)
	require.NoError(t, b.decide(take("a", 7, 100)).Err)
	testenv.Eventually(t, "replication", func() bool { return len(s.Replica.Keys(key("a"))) == 1 })

	s.Replica.Do("replicaof", "no", "one")
	s.Repoint(s.Replica)
	testenv.Eventually(t, "the new primary, though the old one still takes writes", func() bool {
		state := b.State()
		return state.Up && state.Shards[0].Addr == s.Replica.Addr
	})

	s.Watchers[0].Kill()
	b.awaitLog("Using those last known")
	require.NoError(t, b.decide(take("a", 1, 100)).Err)
	assert.Equal(t, 8, b.used("a"))
}

// The replica refuses to be promoted, so the Sentinel never reports it as the primary.
func TestTheReplicaThatASentinelChoseIsProbedAtOnce(t *testing.T) {
	t.Parallel()
	s := redistest.StartSentinels(t, 1)
	b := connect(t, s.URL)
	addUser(s.Replica, "default -slaveof -replicaof")
	s.KillPrimary()
	testenv.Eventually(t, "the chosen replica to be tried", func() bool {
		shard := b.State().Shards[0]
		return shard.Addr == s.Replica.Addr && strings.Contains(shard.Error, "READONLY")
	})
	assert.ErrorIs(t, b.decide(take("a", 1, 100)).Err, store.ErrDown)
	assert.NotContains(t, s.Watchers[0].Output(), "+promoted-slave")
}

func TestSentinelsThatAreFrozenOrDeadAreNotWaitedFor(t *testing.T) {
	t.Parallel()
	s := redistest.StartSentinels(t, 1)
	frozen := redistest.Start(t)
	frozen.Freeze()
	connect(t, fmt.Sprintf("redis+sentinel://%s,%s,%s/%s", frozen.Addr, testenv.FreeAddr(t), s.Addrs[0], redistest.PrimaryName))
}

func TestAWrongTargetIsExplained(t *testing.T) {
	t.Parallel()
	s := redistest.StartSentinels(t, 1)
	for url, cause := range map[string]string{
		s.Replica.URL:                              "READONLY",
		"redis+cluster://" + s.Primary.Addr:        "cluster support disabled",
		"redis+sentinel://" + s.Addrs[0] + "/typo": `no primary named "typo"`,
		"redis://" + s.Addrs[0]:                    "redis+sentinel://",
	} {
		b := launch(t, url)
		assert.Contains(t, b.awaitLog("Failure modes apply").ContextMap()["error"], cause)
		assert.ErrorIs(t, b.decide(take("a", 1, 1)).Err, store.ErrDown)
	}
}
