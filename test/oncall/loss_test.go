package oncall

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
)

const lossRules = `
domain: api
failure_mode: local
charge: allowed
descriptors:
  - {key: user, table: blocked, rate_limit: {name: blocked, requests_per_unit: 0, unit: second}}
  - {key: user, rate_limit: {name: quota, requests_per_unit: 1000000, unit: year, unit_multiplier: 100}}
  - {key: brief, rate_limit: {requests_per_unit: 5, unit: second}}
`

// shards is a deployment of Redis, and how the service reaches it.
type shards struct {
	url       string
	primaries []*redistest.Server
}

// asDocumentedUser has the service log in as the user that the docs give.
func asDocumentedUser(t *testing.T, url string, primaries ...*redistest.Server) shards {
	rules := regexp.MustCompile(`(?m)^ACL SETUSER (rls .*)$`).FindStringSubmatch(testenv.RepoFile(t, "docs/redis.md"))[1]
	command := []any{"acl", "setuser"}
	for word := range strings.FieldsSeq(strings.Replace(rules, "PREFIX", "", 1)) {
		command = append(command, word)
	}
	for _, primary := range primaries {
		primary.Do(command...)
		t.Cleanup(func() { assert.Empty(t, primary.Do("acl", "log").Val()) })
	}
	return shards{strings.Replace(url, "://", "://rls:PASSWORD@", 1), primaries}
}

func (s shards) do(args ...any) {
	for _, primary := range s.primaries {
		primary.Do(args...)
	}
}

// backUp returns a function that puts all but the counters back as they are now.
func (s shards) backUp() (restore func()) {
	var commands []func()
	for _, primary := range s.primaries {
		for _, key := range primary.Keys("rls:*") {
			if strings.Contains(key, "probe:") || strings.Contains(key, "witness:") { // These come and go.
				continue
			}
			dump := primary.Do("dump", key).Val()
			commands = append(commands, func() { primary.Do("restore", key, 0, dump, "replace") })
		}
	}
	return func() {
		s.do("flushall")
		for _, command := range commands {
			command()
		}
	}
}

func (s shards) keys(pattern string) (keys []string) {
	for _, primary := range s.primaries {
		keys = append(keys, primary.Keys(pattern)...)
	}
	return keys
}

func (s shards) start(t *testing.T) replica {
	return replica{testenv.StartService(t, "--config", testenv.TempFile(t, "rules.yaml", lossRules), "--redis", s.url, "--redis-timeout", "10s"), t}
}

var topologies = map[string]func(*testing.T) shards{
	"one primary": func(t *testing.T) shards {
		s := redistest.Start(t)
		return asDocumentedUser(t, s.URL, s)
	},
	"Sentinel": func(t *testing.T) shards {
		s := redistest.StartSentinels(t, 1)
		return asDocumentedUser(t, s.URL, s.Primary)
	},
	"Cluster": func(t *testing.T) shards {
		c := redistest.StartCluster(t, 3)
		return asDocumentedUser(t, c.URL, c.Primaries...)
	},
	"twemproxy": func(t *testing.T) shards {
		p := redistest.StartTwemproxy(t)
		return shards{p.URL, p.Shards}
	},
	"Envoy's proxy": func(t *testing.T) shards {
		p := redistest.StartEnvoyProxy(t)
		return shards{p.URL, p.Shards}
	},
}

func (r replica) blocked(users ...string) (blocked []string) {
	return slices.DeleteFunc(users, func(user string) bool { return r.allowed(1, "user", user) == 1 })
}

func (r replica) partial(descriptor string) bool {
	return slices.Contains(r.usage("api " + descriptor)[0].Notes, "partial")
}

func TestWhatAnOperatorDidOutlastsWhatRedisLoses(t *testing.T) {
	t.Parallel()
	for name, start := range topologies {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis := start(t)
			a, b := redis.start(t), redis.start(t)
			all := func() []string {
				return strings.Fields("override row late-row stale-row lifted-override lifted-row replaced")
			}
			want := all()[:4]
			awaitAll := func(r replica) {
				r.await(fmt.Sprint(want, " to be blocked"), func() bool { return slices.Equal(want, r.blocked(all()...)) })
			}
			for _, user := range []string{"override", "lifted-override", "replaced"} {
				a.run("override api --amount 0 --for 1h user=" + user)
			}
			a.run("table set blocked row")
			a.run("table set blocked lifted-row")
			a.run("override api user=u --add 1")
			assert.False(t, b.partial("user=u"))
			restore := redis.backUp()

			redis.do("config", "set", "maxmemory", 1)
			b.run("override --remove api user=lifted-override")
			b.run("override api --amount 5000 --for 1s user=replaced")
			b.run("table remove blocked lifted-row")
			assert.Contains(t, a.run("history"), "row removed")
			assert.False(t, b.partial("user=u"), "a full Redis has lost nothing")
			redis.do("config", "set", "maxmemory", 0)

			a.run("table set blocked late-row")
			a.run("override api user=u --add 20 --id late")
			redis.do("flushall")
			b.run("table set blocked stale-row")
			b.run("override api user=u --add 300")
			b.run("override api user=u --add 20 --id late")
			assert.Equal(t, want[:3], a.blocked(all()[:3]...), "with no gap")
			awaitAll(b)
			assert.True(t, b.partial("user=u"))

			restore()
			for began := time.Now(); time.Since(began) < 1500*time.Millisecond; time.Sleep(50 * time.Millisecond) {
				require.Equal(t, want, b.blocked(all()...))
			}
			a.run("override --list")
			b.run("override --list")
			b.run("table show blocked")
			assert.True(t, a.partial("user=u"))
			a.await("the loss to be shared", func() bool { return len(redis.keys("rls:table:.gaps")) > 0 })
			require.Zero(t, a.Stop())
			require.Zero(t, b.Stop())

			newcomer := redis.start(t)
			awaitAll(newcomer)
			assert.EqualValues(t, 1_000_321, *newcomer.usage("api user=u")[0].Amount)
			assert.Contains(t, newcomer.try("usage api user=u").stderr, "1 of 1 count may be short")
			newcomer.await("a later window to be whole", func() bool { return !newcomer.partial("brief=u") })
		})
	}
}

func TestALossOnOneShardIsNoticed(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"Cluster", "twemproxy"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis := topologies[name](t)
			a := redis.start(t)
			for _, primary := range redis.primaries {
				a.await("a whole window", func() bool { return !a.partial("brief=u") })
				before := strings.Count(a.Output(), "Redis has lost data")
				primary.Do("flushall")
				a.run("usage api user=u")
				a.await("the loss to be logged", func() bool { return strings.Count(a.Output(), "Redis has lost data") == before+1 })
			}
		})
	}
}

func TestARestartOfRedisIsALossOnlyWithoutItsData(t *testing.T) {
	t.Parallel()
	durable, forgetful := redistest.Start(t, "--appendonly", "yes", "--appendfsync", "always"), redistest.Start(t)
	for server, lost := range map[*redistest.Server]bool{durable: false, forgetful: true} {
		a := shards{url: server.URL}.start(t)
		a.run("override api --amount 0 --for 1h user=u")
		require.False(t, a.partial("user=u"))
		server.Restart()
		a.await("Redis to have the override", func() bool {
			require.Zero(t, a.allowed(1, "user", "u"))
			return a.try("inspect api user=v").code == 0 && len(server.Keys("rls:overrides")) > 0
		})
		assert.Equal(t, lost, a.partial("user=u"))
	}
}
