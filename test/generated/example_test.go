package generated

import (
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
)

// shop is an application whose exports run until the client leaves.
func shop(exporting chan<- struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("X-Slow") != "":
			exporting <- struct{}{}
			<-r.Context().Done()
		case r.Header.Get("X-Password") == "wrong":
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasPrefix(r.URL.Path, "/v1/"):
			w.Header().Set("Content-Type", asJSON)
			_, _ = io.WriteString(w, `{"usage":{"prompt_tokens":250000,"completion_tokens":150000}}`)
		default:
			w.Header().Set("X-Cost", r.URL.Query().Get("cost"))
		}
	}
}

func TestOneListLimitsThroughTwoEnvoys(t *testing.T) {
	t.Parallel()
	rules, exporting := "testdata/api.yaml", make(chan struct{})
	tables := []string{"--table", "keys=testdata/keys.csv", "--table", "orgs=testdata/orgs.csv", "--table", "blocked=testdata/blocked.csv"}
	config := generate(t, rules, "--trusted-hops", "1")
	envoys := testenv.StartStack(t, testenv.StackOptions{
		Rules: rules, Args: tables, Replicas: 2, Envoys: 2, EnvoyConfig: config, Upstream: testenv.StartUpstream(t, shop(exporting)),
	}).Envoys
	from := func(address string) string { return "X-Forwarded-For: " + address }
	settled := func() int { return calls(t, envoys[0]) + calls(t, envoys[1]) }

	t.Run("a burst is shared by an organisation's keys", func(t *testing.T) {
		got := slices.Concat(statuses(t, envoys, 15, "GET /", "X-Api-Key: ash-1"), statuses(t, envoys, 6, "GET /", "X-Api-Key: ash-2"))
		assert.Equal(t, passing(20), got)
		assert.Equal(t, 21, settled(), "a request that reserves nothing makes one call")
	})
	t.Run("without a key, the address counts, which a client cannot choose", func(t *testing.T) {
		assert.Equal(t, passing(20), statuses(t, envoys, 21, "GET /", from("192.0.2.1")))
		assert.Equal(t, refused, send(t, envoys[0], "GET /", from("203.0.113.5, 192.0.2.1"), "X-Api-Key: made-up").Status)
	})
	t.Run("the office is exempt, and a block holds", func(t *testing.T) {
		assert.NotContains(t, statuses(t, envoys, 25, "GET /", from("203.0.113.5")), refused)
		assert.Equal(t, refused, send(t, envoys[0], "GET /", from("198.51.100.77"), "X-Api-Key: birch-1").Status)
	})
	t.Run("two exports run at once", func(t *testing.T) {
		const export, key = "POST /reports/7/export", "X-Api-Key: birch-1"
		first := open(t, envoys[0], export, key, "X-Slow: 1")
		<-exporting
		assert.Equal(t, []int{passed}, statuses(t, envoys[1:], 1, export, key))
		calls(t, envoys[1])
		second := open(t, envoys[1], export, key, "X-Slow: 1")
		<-exporting
		assert.Equal(t, []int{refused, refused}, statuses(t, envoys, 2, export, key))
		require.NoError(t, first.Close())
		calls(t, envoys[0])
		assert.Equal(t, passed, send(t, envoys[1], export, key).Status, "a client that hangs up frees its place")
		require.NoError(t, second.Close())
	})
	t.Run("only failed logins count", func(t *testing.T) {
		var got []int
		for i, password := range strings.Fields("right wrong wrong right wrong wrong right right wrong right") {
			got = append(got, send(t, envoys[i%2], "POST /Login/", from("192.0.2.2"), "X-Password: "+password).Status)
			settled()
		}
		assert.Equal(t, []int{200, 401, 401, 200, 401, 401, 200, 200, 401, refused}, got)
	})
	t.Run("tokens have their prices", func(t *testing.T) {
		var got []int
		for i := range 3 {
			got = append(got, finish(t, post(t, envoys[i%2], "/v1/ask", question, "X-Api-Key: cedar-1")).Status)
			settled()
		}
		assert.Equal(t, passing(2), got, "each costs a million")
	})
}

const costRules = `
domain: shop
headers: draft-06
limits:
  - {name: work, rate: 1000/year, cost: {response_header: X-Cost}, estimate: 10}
`

func TestCostFromAHeader(t *testing.T) {
	t.Parallel()
	e := start(t, costRules, shop(nil)).envoy()
	left := func() string {
		calls(t, e)
		return send(t, e, "GET /?cost=0").Header.Get("RateLimit-Remaining") // less its own estimate
	}
	for _, c := range [][2]string{{"100", "890"}, {"2.5", "887"}, {"", "877"}, {"-5", "867"}, {"NaN", "857"}} {
		send(t, e, "GET /?cost="+c[0])
		assert.Equal(t, c[1], left(), "after a cost of %q", c[0])
	}
}

func TestASettleOutlivesAChangeOfTheRules(t *testing.T) {
	t.Parallel()
	const rules = "domain: shop\nlimits:\n  - {name: exports, when: {path: /export}, in_flight: 1}\n"
	exporting := make(chan struct{})
	s := start(t, rules, shop(exporting))
	e := s.envoy()
	running := open(t, e, "GET /export", "X-Slow: 1")
	<-exporting
	s.reload(strings.Replace(rules, "/export", "/download", 1), func() bool { return send(t, e, "GET /download").Status == refused })
	require.NoError(t, running.Close())
	calls(t, e)
	assert.Equal(t, passed, send(t, e, "GET /download").Status)
}

// reload changes the rules, and waits until they show.
func (s *site) reload(rules string, inForce func() bool) {
	s.t.Helper()
	require.NoError(s.t, os.WriteFile(s.rules, []byte(rules), 0o600))
	require.NoError(s.t, syscall.Kill(s.Pid(), syscall.SIGHUP))
	testenv.Eventually(s.t, "the new rules", inForce)
}

func TestAnEnvoyThatIsOutOfDateIsNoticed(t *testing.T) {
	t.Parallel()
	const rules = "domain: shop\nattributes: {user: {header: x-user}}\nlimits:\n  - {name: each, per: user, rate: 1000/year}\n"
	s := start(t, rules, nil)
	e := s.envoy()

	// None of this needs more of Envoy.
	renamed := "domain: shop\nattributes: {who: {header: X-User}, page: {query: page}}\nlimits:\n" +
		"  - {name: pages, when: {method: GET, host: shop.example, path: /a}, per: [who, page], rate: 1/year}\n"
	before := generate(t, s.rules)
	s.reload(renamed, func() bool { return send(t, e, "GET /a?page=1", "X-User: u").Status == refused })
	assert.Equal(t, before, generate(t, s.rules))
	assert.NotContains(t, s.Metrics(), "envoy_rls_outdated_envoy_calls_total{")

	s.reload(strings.Replace(rules, "x-user", "x-account", 1)+"  - {name: slow, in_flight: 1}\n", func() bool {
		assert.Equal(t, passed, send(t, e, "GET /").Status, "a place that would never be freed is not taken")
		return strings.Contains(s.Metrics(), `envoy_rls_outdated_envoy_calls_total{domain="shop"} 3`)
	})
	s.awaitStatus("An Envoy's configuration is out of date")
	s.awaitStatus("end, header:x-account")
	assert.Equal(t, 1, strings.Count(s.Output(), "An Envoy's configuration is out of date"))
}
