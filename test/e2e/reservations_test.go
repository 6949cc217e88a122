package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
)

// byActions describes a stack on a tree, and on an Envoy whose own actions reserve and settle.
func byActions(t *testing.T, name string) testenv.StackOptions {
	t.Parallel()
	folder := "test/e2e/testdata/" + name
	return testenv.StackOptions{Rules: testenv.RepoPath(t, folder+"/rules.yaml"), EnvoyConfig: testenv.RepoFile(t, folder+"/envoy.yaml")}
}

func withRules(t *testing.T, name string, oldAndNew ...string) testenv.StackOptions {
	options, rules := byActions(t, name), testenv.RepoFile(t, "test/e2e/testdata/"+name+"/rules.yaml")
	for i := 0; i < len(oldAndNew); i += 2 {
		rules = testenv.Replace(t, rules, oldAndNew[i], oldAndNew[i+1])
	}
	options.Rules = ruleFile(t, rules)
	return options
}

// model answers as OpenAI's API does, with the usage that the query asks for.
func model(w http.ResponseWriter, r *http.Request, wait func()) {
	query := r.URL.Query()
	usage := `"usage":{"prompt_tokens":1,"total_tokens":` + query.Get("used") + "}"
	w.Header().Set("x-tokens-used", query.Get("used"))
	switch r.URL.Path {
	case "/error":
		w.WriteHeader(http.StatusBadRequest)
	case "/whole":
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprint(w, `{"choices":[],`+usage+"}")
	default:
		w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
		_, _ = fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"\"total_tokens\":0"}}],"usage":null}`+"\n\n")
		if _ = http.NewResponseController(w).Flush(); r.URL.Path == "/slow" {
			wait()
		}
		_, _ = fmt.Fprint(w, `data: {"choices":[],`+usage+"}\n\ndata: [DONE]\n\n")
	}
}

// byHeaders has the route in docs/reservations.md, which takes both costs from headers.
func byHeaders(t *testing.T, limit string) testenv.StackOptions {
	options := byActions(t, "in-flight")
	documented := regexp.MustCompile("(?s)```yaml\n(typed_per_filter_config:.*?)```").FindStringSubmatch(testenv.RepoFile(t, "docs/reservations.md"))
	require.NotNil(t, documented)
	own := regexp.MustCompile(`(?s)( +)typed_per_filter_config:.*apply_on_stream_done: true\n`).FindStringSubmatch(options.EnvoyConfig)
	options.EnvoyConfig = testenv.Replace(t, options.EnvoyConfig, own[0], regexp.MustCompile(`(?m)^(.)`).ReplaceAllString(documented[1], own[1]+"$1"))
	options.Rules = ruleFile(t, "{domain: in-flight, descriptors: [{key: api_key, rate_limit: {requests_per_unit: 10000, "+limit+"}}]}")
	return options
}

func TestAClientWhoseEstimateIsJunkPaysWhatItUsed(t *testing.T) {
	m := startMesh(t, byHeaders(t, "algorithm: sliding_counter, unit: year"), model)
	for i, junk := range []string{"lots", "-1", "5000000000", ""} {
		assert.Equal(t, ok, m.start("/?used=2500", "", "x-api-key", "k", "x-max-tokens", junk).await().Status)
		m.awaitSettles(i + 1)
	}
	assert.Zero(t, m.counter("in-flight", "api_key=k").Remaining)
	assert.Equal(t, refused, m.start("/?used=1", "", "x-api-key", "k", "x-max-tokens", "lots").await().Status)
	assert.Equal(t, ok, m.start("/?used=1", "", "x-api-key", "whole", "x-max-tokens", "10000").await().Status)
}

func TestASettleAfterTheWindowsEdgeGivesTheNewWindowNothing(t *testing.T) {
	const window = 4 * time.Second
	m := startMesh(t, byHeaders(t, "algorithm: fixed_window, unit: second, unit_multiplier: 4"), model)
	end := func() time.Time { return time.Now().Truncate(window).Add(window) }
	for try, settles := 0, 0; ; try++ { // A busy machine may let a second edge pass.
		require.Less(t, try, 10)
		key := fmt.Sprint("k", try)
		ask := func(path, estimate string) *flight {
			return m.start(path, "", "x-api-key", key, "x-max-tokens", estimate)
		}
		early := ask("/slow?used=1", "9000")
		m.awaitInFlight(1)
		time.Sleep(time.Until(end()))

		next := end()
		first := ask("/?used=10000", "10000").await()
		m.finish([]*flight{early}, ok)
		m.awaitSettles(settles + 2)
		second := ask("/?used=1", "1").await()
		if time.Now().Before(next) {
			assert.Equal(t, []int{ok, refused}, []int{first.Status, second.Status})
			return
		}
		if settles += 2; second.Status == ok {
			settles++
		}
		m.awaitSettles(settles)
	}
}

func keep(_ http.ResponseWriter, _ *http.Request, wait func()) { wait() }

func TestPlacesByActions(t *testing.T) {
	m := startMesh(t, byActions(t, "in-flight"), keep)
	settles := 0
	for _, id := range []string{"", "same", strings.Repeat("long\xff", 2000)} {
		headers := []string{"x-user-id", "ann"}
		if id != "" {
			headers = append(headers, "x-request-id", id)
		}
		running := m.together(25, "/", "", headers...)
		require.Len(t, running, 5)
		m.awaitSettles(settles + 20)
		assert.Empty(t, m.together(10, "/", "", headers...), "the settles of refused requests free nothing")
		m.awaitSettles(settles + 30)

		running[0].hangUp()
		running[1].hangUp()
		m.awaitInFlight(3)
		m.awaitSettles(settles + 32)
		more := m.together(10, "/", "", headers...)
		assert.Len(t, more, 2)
		assert.Contains(t, m.command("inspect", "in-flight", "user=ann"), "in-flight: places in use 5.")
		m.finish(append(running[2:], more...), ok)
		settles += 45
		m.awaitSettles(settles)
		assert.Zero(t, m.counter("in-flight", "user=ann").Reservations)
	}
	_, most := m.counts()
	assert.Equal(t, 5, most)
}

func TestAClientThatLeavesBeforeOurAnswerKeepsNoPlace(t *testing.T) {
	m := startMesh(t, withRules(t, "in-flight", "rate_limit: {name: in-flight, algorithm: concurrency, max: 5, lease: 2m}", `rate_limits: [
      {name: in-flight, algorithm: concurrency, max: 5}, {name: pace, algorithm: leaky_bucket, requests_per_unit: 3, unit: minute, max_wait: 20s}]`),
		func(http.ResponseWriter, *http.Request, func()) {})
	places := func(n int64) {
		testenv.Eventually(t, fmt.Sprint(n, " places in use"), func() bool { return m.counter("in-flight", "user=ann").Reservations == n })
	}
	assert.Equal(t, ok, m.start("/", "", "x-user-id", "ann").await().Status)
	places(0)
	held := m.start("/", "", "x-user-id", "ann")
	places(1)
	held.hangUp()
	places(0)
	assert.Equal(t, 1, m.metric("envoy_rls_reports_total"), "Envoy sent no settle for it")
}

func TestADeadEnvoysPlacesComeBackAtTheEndOfTheLease(t *testing.T) {
	const lease = 5 * time.Second
	m := startMesh(t, withRules(t, "in-flight", "lease: 2m", "lease: "+lease.String()), keep)
	start := time.Now()
	for range 5 {
		m.startAt(0, "/", "", "x-user-id", "ann")
	}
	m.awaitInFlight(5)
	m.Envoys[0].Kill()
	m.awaitInFlight(0)
	m.Envoys = m.Envoys[1:]

	testenv.Eventually(t, "a place", func() bool { return len(m.together(1, "/", "", "x-user-id", "ann")) == 1 })
	assert.GreaterOrEqual(t, time.Since(start), lease)
	testenv.Eventually(t, "every lease to run out", func() bool { return m.counter("in-flight", "user=ann").Expired >= 5 })
	assert.Len(t, m.together(4, "/", "", "x-user-id", "ann"), 4)
	assert.GreaterOrEqual(t, m.metric(`envoy_rls_reservations_total.*event="expired"`), 5)
}

func TestFailedLoginsByActions(t *testing.T) {
	m := startMesh(t, byActions(t, "failed-logins"), checkPassword)
	for n := range 12 {
		assert.Equal(t, ok, m.start("/login", "").await().Status)
		m.awaitSettles(n + 1)
	}
	tries := m.together(20, "/login", "", "x-password", "wrong")
	require.Len(t, tries, 5)
	tries[0].hangUp()
	m.awaitInFlight(4)
	m.finish(tries[1:], http.StatusUnauthorized)
	m.awaitSettles(31)
	assert.Zero(t, m.counter("login", "remote_address=127.0.0.1").Remaining)

	assert.Equal(t, 1, number(t, m.start("/login", "").await(), "Retry-After"), "the try that hung up is not settled")
	assert.Equal(t, ok, m.start("/home", "").await().Status)
	m.awaitSettles(32)
	assert.Equal(t, 16, m.metric(`envoy_rls_calls_total.*result="refused"`), "each blocked login counts once")
	testenv.Eventually(t, "top to count each once", func() bool { return regexp.MustCompile(`\s16\s`).MatchString(" " + m.command("top")) })
}

func TestTheSecondLockoutIsTheLongerOne(t *testing.T) {
	m := startMesh(t, withRules(t, "failed-logins", "unit: minute", "unit: second", "unit_multiplier: 15", "unit_multiplier: 3", "15m", "3s"), checkPassword)
	lockout := func() int {
		testenv.Eventually(t, "an offence", func() bool {
			tries := m.together(20, "/login", "", "x-password", "wrong")
			m.finish(tries, http.StatusUnauthorized)
			if len(tries) == 0 {
				return false
			}
			testenv.Eventually(t, "the settles", func() bool { return m.counter("login", "remote_address=127.0.0.1").Reservations == 0 })
			return m.start("/login", "").await().Status == refused
		})
		return int(m.counter("login", "remote_address=127.0.0.1").Offences)
	}
	require.Equal(t, 1, lockout())
	require.Equal(t, 2, lockout())
	assert.InDelta(t, 60*60, number(t, m.start("/login", "").await(), "Retry-After"), slack)
}

func checkPassword(w http.ResponseWriter, r *http.Request, wait func()) {
	if r.Header.Get("x-password") == "wrong" {
		wait()
		w.WriteHeader(http.StatusUnauthorized)
	}
}
