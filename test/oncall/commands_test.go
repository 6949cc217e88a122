package oncall

import (
	"compress/gzip"
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
)

func TestANoisyClientIsFoundAndLetThroughFromAnotherReplica(t *testing.T) {
	t.Parallel()
	d := startTwo(t)
	config := testenv.Replace(t, testenv.RepoFile(t, "envoy/envoy.yaml"), "timeout: 0.1s", "timeout: 30s")
	envoy := testenv.StartEnvoy(t, config, testenv.Hosts{"envoy-rls": {d.a.GRPCAddr}, "upstream": {testenv.StartUpstream(t, nil)}})
	const noisy = "noisy \xff one" // Envoy sends a header's bytes as they are.
	passes := func(user string) bool { return testenv.Get(t, envoy.URL, "x-user-id", user).Status == http.StatusOK }
	for range 53 {
		passes(noisy)
	}
	for range 4 {
		passes("quiet")
	}

	d.b.awaitTop("", 51)
	listing := d.b.run("top")
	first := regexp.MustCompile(`DOMAIN DESC\n50 +\S+ ago +over_limit +per-user \(3 per month\) +(.*)\n`).FindStringSubmatch(listing)
	require.NotNil(t, first, listing)
	pasted := first[1]
	assert.Contains(t, listing, "on 2 replicas")
	assert.Regexp(t, `per-user +3 per month +token_bucket +0 of 3 .* refuses for`, d.b.run("inspect "+pasted))

	d.b.await("the limit to be lifted", func() bool {
		d.b.run("override --unlimited --for 3s " + pasted) // Again and again, lest it expire unseen on a slow machine.
		return passes(noisy)
	})
	assert.False(t, passes("quiet"), "only one client is let through")
	d.b.await("the limit to return", func() bool { return !passes(noisy) })
	assert.Contains(t, d.b.run("inspect "+pasted), "0 of 3")
	d.a.AwaitOutput("Override ended")

	assert.Contains(t, d.b.run("reset "+pasted), "Reset per-user, of which 3 was used.")
	d.b.await("the reset to take effect", func() bool { return passes(noisy) })
}

func TestOverridesAreListedRemovedAndLogged(t *testing.T) {
	t.Parallel()
	d := startTwo(t)
	assert.Equal(t, "No overrides.\n", d.a.run("override --list"))
	hint := regexp.MustCompile(`To end it sooner: envoy-rls (.*)`).FindStringSubmatch(d.a.run("override api user=u1 --amount 5 --for 1h"))
	require.NotNil(t, hint)
	d.a.run("override api user=u2 --amount 0 --for 2h")
	assert.Regexp(t, `amount 5 for per-user +api user=u1\n.* amount 0 for per-user +api user=u2\n`, d.b.run("override --list"))
	assert.Equal(t, 5, d.b.allowed(9, "user", "u1"))
	assert.Zero(t, d.b.allowed(9, "user", "u2"))

	d.b.Restart()
	d.b.AwaitOutput("user=u2")
	assert.Zero(t, d.b.allowed(1, "user", "u2"), "a new replica learns of it")

	assert.Contains(t, hint[1], "--admin "+d.a.AdminAddr)
	assert.Contains(t, d.b.run(hint[1]), "Removed the override of api user=u1")
	d.b.run("override --remove api user=u2 --limit per-user")
	assert.Equal(t, 3, d.b.allowed(9, "user", "u2"))
	assert.Equal(t, "No overrides.\n", d.a.run("override --list"))
	assert.Equal(t, 1, d.a.try(hint[1]).code, "it is gone")

	d.a.AwaitOutput("Override ended")
	d.b.AwaitOutput("Override removed")
	assert.Regexp(t, `Override set.*user=u1.*amount 5 for per-user.*127\.0\.0\.1:`, d.a.Output())
}

func TestShadowAndUnmatchedHaveListsOfTheirOwn(t *testing.T) {
	t.Parallel()
	d := startTwo(t)
	assert.Equal(t, 8, d.a.allowed(4, "trial", "t1")+d.b.allowed(4, "trial", "t1"))
	d.a.allowed(2, "User", "u1")

	d.b.awaitTop("--shadow", 7)
	assert.Regexp(t, `7 +\S+ ago +shadow +trial-limit \(1 per month\) +api trial=t1\n`, d.b.run("top --shadow"))
	assert.Contains(t, d.b.run("inspect api trial=t1"), "would refuse for")
	assert.Contains(t, d.b.run("top"), "No refusals in the last 5 minutes")

	miss := d.b.try("inspect " + d.b.awaitTop("--unmatched", 2)[0].Args)
	assert.Equal(t, 1, miss.code)
	assert.Contains(t, miss.stdout, "letter case")
}

func TestHiddenValuesReachNeitherTopNorRedisNorTheLog(t *testing.T) {
	t.Parallel()
	d := startTwo(t, "--hide-values")
	d.a.allowed(5, "user", "s3cret")
	d.a.allowed(1, "usr", "s3cret")
	key := d.b.awaitTop("", 2)[0]
	d.b.awaitTop("--unmatched", 1)
	assert.Contains(t, d.b.run("inspect api user=s3cret"), key.ID, "whoever knows the value can tell that it is the one")
	d.b.run("reset api user=s3cret")
	d.b.run("override api user=s3cret --amount 10 --for 1h")
	d.a.AwaitOutput("Override in force")
	assert.Equal(t, 10, d.a.allowed(12, "user", "s3cret"))

	client := redis.NewClient(&redis.Options{Addr: d.redis.Addr})
	defer client.Close()
	stored := client.HVals(t.Context(), "rls:overrides").Val()
	require.Len(t, stored, 1)
	byReplica := client.HGetAll(t.Context(), "rls:reports").Val()
	delete(byReplica, "") // the board's own count
	reports := slices.Collect(maps.Values(byReplica))
	require.Len(t, reports, 2)
	seen := stored[0] + unzip(t, reports[0]) + unzip(t, reports[1]) + d.a.Output() + d.b.Output() +
		d.b.run("top") + d.b.run("top --unmatched --json") + d.b.run("override --list") + d.a.run("history --json")
	assert.Len(t, d.a.history(), 2)
	assert.Contains(t, unzip(t, reports[0])+unzip(t, reports[1]), "user=(hidden)")
	assert.NotContains(t, seen, "s3cret")
	d.a.run("override --remove api user=s3cret")
}

// unzip reads a report as Redis holds it, after eight bytes of expiry.
func unzip(t *testing.T, report string) string {
	zip, err := gzip.NewReader(strings.NewReader(report[8:]))
	require.NoError(t, err)
	text, err := io.ReadAll(zip)
	require.NoError(t, err)
	return string(text)
}

func TestHostileValuesStayTextAndCanBePasted(t *testing.T) {
	t.Parallel()
	d := startTwo(t)
	for _, value := range hostile {
		d.a.allowed(4, "user", value)
	}
	d.a.allowed(4, "user", strings.Repeat("long", 10_000))
	keys := d.b.awaitTop("", uint64(len(hostile)+1))
	shown := d.b.run("top")
	assert.Equal(t, 2+len(keys), strings.Count(shown, "\n"), "a line a key")
	assert.Contains(t, shown, "(cut short)")
	for _, key := range keys {
		if !key.Cut {
			assert.Contains(t, shown, key.Args)
			reset := d.b.run("reset " + key.Args)
			assert.Contains(t, reset, key.ID, "the shell passed on the very value")
			shown += reset + d.b.run("override --unlimited --for 1h "+key.Args)
		}
	}
	for _, value := range hostile {
		assert.Equal(t, 5, d.b.allowed(5, "user", value), "%q", value)
	}
	for _, text := range []string{shown, d.b.run("override --list"), d.b.run("top --json"), d.b.Output()} {
		assert.True(t, utf8.ValidString(text))
		assert.Equal(t, -1, strings.IndexFunc(text, func(r rune) bool { return !unicode.IsPrint(r) && r != '\n' && r != '\t' }), text)
		assert.NotContains(t, text, "\nINFO\tforged")
	}
}

func TestWithoutRedisOneProcessHasItAll(t *testing.T) {
	t.Parallel()
	r := replica{testenv.StartService(t, "--config", testenv.TempFile(t, "rules.yaml", rules)), t}
	r.allowed(5, "user", "u1")
	assert.Regexp(t, `on 1 replica:\n.*\n2 .* api user=u1\n`, r.run("top"))
	r.run("override api user=u1 --amount 4 --for 1h")
	assert.Equal(t, 1, r.allowed(5, "user", "u1"), "usage is kept")
	r.run("reset api user=u1")
	assert.Equal(t, 4, r.allowed(5, "user", "u1"))

	assert.Contains(t, testenv.Get(t, "http://"+r.AdminAddr+"/rlconfig").Body, "api.user: unit=MONTH requests_per_unit=3")
	assert.Contains(t, testenv.Get(t, "http://"+r.AdminAddr+"/stats").Body, "ratelimit.service.rate_limit.api.user.total_hits: 15\n")

	for line, want := range map[string]outcome{
		"override api user=u1 --unlimited":                     {2, "", "--for 1h"},
		"override api user=u1 --for 1h":                        {2, "", "amount unlimited"},
		"override api user=u1 --amount 1 --for 1000h":          {2, "", "from 1s to 31d"},
		"override api user=u1 --amount 1 --unlimited --for 1h": {2, "", "none of the others"},
		"override api usr=u1 --amount 1 --for 1h":              {1, "", "no limit applies"},
		"inspect api user":                                     {2, "", "want key=value"},
		"inspect apj user=u1":                                  {1, `"api"`, ""},
		"reset api other=1":                                    {1, "no counter to reset", ""},
		"top --admin " + r.HTTPAddr:                            {1, "", "does not answer like the admin port"},
		"top --admin " + testenv.FreeAddr(t):                   {1, "", "cannot reach the admin port"},
	} {
		got := r.try(line)
		assert.Equal(t, want.code, got.code, line)
		assert.Contains(t, got.stdout, want.stdout, line)
		assert.Contains(t, got.stderr, want.stderr, line)
	}
}

func TestWhileRedisIsDownAReplicaSaysWhatItKnows(t *testing.T) {
	t.Parallel()
	d := startTwo(t)
	d.a.run("override api user=vip --unlimited --for 1h")
	d.redis.Kill()
	d.a.allowed(9, "user", "u1")
	assert.Equal(t, 9, d.a.allowed(9, "user", "vip"))

	top := d.a.try("top")
	assert.Regexp(t, `backend_failure .* api user=u1`, top.stdout)
	assert.Contains(t, top.stderr, "this replica's counts alone")
	assert.Contains(t, d.a.run("override --list"), "user=vip")
	for _, line := range []string{"inspect api user=u1", "reset api user=u1", "override api user=u1 --unlimited --for 1h"} {
		got := d.a.try(line)
		assert.Equal(t, 1, got.code, line)
		assert.Contains(t, got.stderr, "Cannot use Redis", line)
	}
}

func TestTheTokenOpensThePortFromBeyondLoopback(t *testing.T) {
	t.Parallel()
	service := testenv.StartService(t, "--config", testenv.TempFile(t, "rules.yaml", rules), "--admin-token", "t0ken")
	r := replica{service, t}
	r.AdminAddr = relay(t, r.AdminAddr)
	assert.Contains(t, r.try("top").stderr, "needs the service's --admin-token")
	assert.Contains(t, r.try("reset --admin-token wrong api user=u1").stderr, "token is wrong")
	r.run("top --admin-token t0ken")
	assert.NotContains(t, r.Output(), "t0ken")
}

// relay starts a proxy such as an ingress, and returns its address.
func relay(t *testing.T, addr string) string {
	return testenv.StartUpstream(t, httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: addr}).ServeHTTP)
}

func TestAnIdleReplicaSendsRedisFewCommands(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r := replica{testenv.StartService(t, "--config", testenv.TempFile(t, "rules.yaml", rules), "--redis", server.URL, "--redis-timeout", "20s"), t}
	r.await("the first report", func() bool { return len(server.Keys("rls:reports")) > 0 })
	start, before := time.Now(), server.Calls("eval")
	r.await("some scripts", func() bool { return server.Calls("eval") > before+10 })
	// Each second a reading of the overrides, and every other second a report and a count of the replicas.
	assert.LessOrEqual(t, float64(server.Calls("eval")-before), 2.5*time.Since(start).Seconds()+7)
}
