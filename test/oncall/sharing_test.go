package oncall

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
)

const (
	withoutHashes = "-hset -hdel -hexists -hgetall"
	withHashes    = "+hset +hdel +hexists +hgetall"
)

// setUser changes the ACL of the user rls.
func setUser(server *redistest.Server, rules string) {
	command := []any{"acl", "setuser", "rls"}
	for _, rule := range strings.Fields(rules) {
		command = append(command, rule)
	}
	server.Do(command...)
}

// startAsUser starts a replica as the documented user, with more rules added to its ACL.
func startAsUser(t *testing.T, server *redistest.Server, more string) replica {
	documented := regexp.MustCompile(`ACL SETUSER rls (on >PASSWORD .*)`).FindStringSubmatch(testenv.RepoFile(t, "docs/redis.md"))
	require.NotNil(t, documented)
	setUser(server, documented[1]+" "+more)
	return replica{testenv.StartService(t, "--config", testenv.TempFile(t, "rules.yaml", rules),
		"--redis", "redis://rls:PASSWORD@"+server.Addr, "--redis-prefix", "PREFIX", "--redis-timeout", "20s"), t}
}

// awaitLines waits for each pattern to match that many lines of the log, and fails if one matches more.
func (r replica) awaitLines(times int, patterns ...string) {
	r.t.Helper()
	for _, pattern := range patterns {
		lines := func() []string { return regexp.MustCompile(pattern).FindAllString(r.Output(), -1) }
		r.await(pattern, func() bool { return len(lines()) >= times })
		assert.Len(r.t, lines(), times)
	}
}

// awaitRetries waits until an idle replica has tried everything that it shares at least twice more.
func (r replica) awaitRetries(server *redistest.Server) {
	r.t.Helper()
	before := server.Calls("eval")
	r.await("more attempts", func() bool { return server.Calls("eval") >= before+12 })
}

// refusal matches a warning that starts so, gives a consequence, and has the cause in the words of any version of Redis.
func refusal(start string) string {
	return `WARN\t` + start + `, so .*"error": ".*(can't run this command|no permissions)`
}

func TestAUserWithoutTheHashCommandsIsWarnedOfOnce(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r := startAsUser(t, server, withoutHashes)
	assert.Equal(t, 3, r.allowed(9, "user", "u1"), "counting needs no hashes")
	for range 2 {
		assert.Contains(t, r.try("top").stderr, "this replica's counts alone")
		assert.Equal(t, 1, r.try("override api user=vip --unlimited --for 1h").code)
	}
	r.awaitRetries(server)
	warnings := []string{
		refusal("Cannot read the overrides"), refusal("Cannot store an override"),
		refusal("Cannot post this replica's report"), refusal("Cannot read the other replicas' reports"),
	}
	r.awaitLines(1, warnings...)

	setUser(server, withHashes)
	r.run("override api user=vip --unlimited --for 1h")
	r.await("top to cover all replicas", func() bool { return r.try("top").stderr == "" })
	r.awaitLines(1, "Overrides are read again", "Overrides are stored again", "Reports are posted again", "Reports are read again")
	r.awaitLines(1, warnings...)
	assert.NotContains(t, r.Output(), "Cannot count the replicas")
	assert.NotContains(t, r.Output(), "PASSWORD")
}

func TestAnACLThatIsNarrowedWhileRunningIsWarnedOfEachTime(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r := startAsUser(t, server, "")
	r.run("override api user=vip --unlimited --for 1h")
	r.await("a report", func() bool { return len(server.Keys("PREFIXrls:reports")) > 0 })
	assert.NotContains(t, r.Output(), "WARN\tCannot")

	for round := 1; round <= 2; round++ {
		setUser(server, withoutHashes)
		r.awaitLines(round, refusal("Cannot read the overrides"), refusal("Cannot post this replica's report"))
		assert.Equal(t, 9, r.allowed(9, "user", "vip"), "a known override stays in force")

		setUser(server, withHashes)
		r.awaitLines(round, "Overrides are read again", "Reports are posted again")
	}

	setUser(server, "-hdel")
	assert.Equal(t, 1, r.try("override --remove api user=vip").code)
	assert.Zero(t, r.Stop())
	assert.Regexp(t, refusal("Cannot remove an override"), r.Output())
}

func TestAnOutageIsLoggedByTheBackendAlone(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r := replica{testenv.StartService(t, "--config", testenv.TempFile(t, "rules.yaml", rules), "--redis", server.URL, "--redis-timeout", "20s"), t}
	r.AwaitOutput("Redis is up")
	server.Kill()
	r.AwaitOutput("Redis is down")
	assert.Contains(t, r.try("top").stderr, "this replica's counts alone")
	assert.Equal(t, 1, r.try("override api user=vip --unlimited --for 1h").code)
	r.try("override --list")
	assert.Zero(t, r.Stop())
	assert.NotContains(t, r.Output(), "WARN\tCannot")
}
