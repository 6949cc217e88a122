package oncall

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
)

const hardCases = `
domain: api
failure_mode: local
algorithm: token_bucket
attributes: {org: {header: x-org}}
limits:
  - {name: exports, when: {org: "*"}, per: org, rate: 100/year, cost: 40}
  - {name: posts, when: {method: POST}, rate: 1/year}
descriptors:
  - {key: report, rate_limit: {requests_per_unit: 100, unit: year, cost: 30}}
  - {key: tokens, rate_limit: {requests_per_unit: 100, unit: year, charge: allowed}}
  - {key: debtor, rate_limit: {requests_per_unit: 5, unit: year, algorithm: fixed_window, charge: always}}
  - {key: login, rate_limit: {requests_per_unit: 1, unit: year, cooldown: 149s}}
  - {key: visitor, rate_limit: {requests_per_unit: 5, unit: year, algorithm: fixed_window, charge: always, count_by: []}}
  - key: pair
    rate_limits: [{name: day, requests_per_unit: 2, unit: day}, {name: year, requests_per_unit: 2, unit: year}]
  - {key: job, rate_limit: {algorithm: concurrency, max: 1}}
  - {key: api_key, rate_limit: {requests_per_unit: 3, unit: year}}
`

func TestThePageSaysWhatIsTrueAndItsCommandsWork(t *testing.T) {
	t.Parallel()
	d := startTwoWith(t, hardCases, "--admin-token", "t0ken")
	b := startBrowser(t)
	b.open("http://" + d.b.AdminAddr + "/")

	d.a.allowed(25, "nonesuch", "x")
	b.see("#findings .warning", "No call matched a rule")

	showsWhatTheNextCallGets(t, b, d)
	offersCommandsThatLetAClientThrough(t, b, d)
	b.see("#findings .notes", "That has passed.")
	linksToALookUpWithoutItsSecret(t, b, d)
	b.see("#ended-overrides", "The override of report=brief in api")
	listsARestartedReplicaOnce(t, b, d)
	assert.Empty(t, b.complaints)
	explainsAProxy(t, b, d)
}

func (r replica) decide(cost uint32, descriptor string) rlsv3.RateLimitResponse_Code {
	request := testenv.Request("api", descriptor)
	request.HitsAddend = cost
	response, err := rlsv3.NewRateLimitServiceClient(testenv.Dial(r.t, r.GRPCAddr)).ShouldRateLimit(r.t.Context(), request)
	require.NoError(r.t, err)
	return response.GetOverallCode()
}

func showsWhatTheNextCallGets(t *testing.T, b *browser, d deployment) {
	d.a.run("override api report=brief --unlimited --for 1s")
	require.Equal(t, 3, d.a.allowed(3, "report", "r1"))
	require.Equal(t, 2, d.a.allowed(2, "org", "acme"))
	require.Equal(t, rlsv3.RateLimitResponse_OK, d.a.decide(70, "tokens=t1"))
	require.Equal(t, rlsv3.RateLimitResponse_OVER_LIMIT, d.a.decide(70, "tokens=t1"))
	for _, c := range [][2]string{{"report=r1", "30"}, {"org=acme", "40"}, {"tokens=t1", "70"}} {
		b.lookUp(c[0])
		b.see("#lookup-answer", "if it costs "+c[1])
		assert.Contains(t, b.text("#lookup-answer"), "refuses for", c[0])
	}
	b.see("#lookup-answer", "ago: over limit, at a cost of 70")
	assert.Contains(t, d.b.run("inspect api tokens=t1"), "refuses for")

	require.Equal(t, rlsv3.RateLimitResponse_OK, d.a.decide(1, "job=j1,rls.reserve=r1"))
	b.lookUp("job=j1")
	b.see("#lookup-answer", "refuses until a request ends")

	d.a.allowed(2, "login", "l0")
	b.lookUp("login=l0")
	b.see("#lookup-answer", "refuses for 365 d in cooldown for the first 2 min")

	assert.Equal(t, "0 s,59 s,2 min 29 s,1 h 1 min,2 h,2 d 1 h",
		b.eval(`import("./assets/format.js").then(f => [0, 59, 149, 3601, 7199, 172801].map(f.wait))`))
}

func offersCommandsThatLetAClientThrough(t *testing.T, b *browser, d deployment) {
	require.Equal(t, 5, d.a.allowed(60, "visitor", "other"))
	b.fill("#reason", "it's ticket 7")
	for _, c := range []struct {
		key, value string
		calls      int
		purpose    string
	}{
		{"debtor", "d1", 49, "Give it 100 per year for an hour"},
		{"login", "l1", 2, "Give it 10 per year for an hour, and clear its usage and cooldown"},
		{"visitor", "v1", 1, "Give all who share it 124 per year"},
		{"pair", "p1", 3, "Give it 10 per day and 10 per year"},
		{"org", "acme", 1, "Give it 200 per year"},
	} {
		require.Less(t, d.a.allowed(c.calls, c.key, c.value), c.calls)
		b.lookUp(c.key + "=" + c.value)
		paste(t, b, c.purpose)
		assert.Equal(t, 1, d.b.allowed(1, c.key, c.value), c.purpose)
	}
	b.see("#history-list", "it's ticket 7")

	d.b.run("override api pair=p2 --limit day --unlimited --for 1h")
	require.Equal(t, 2, d.b.allowed(3, "pair", "p2"))
	b.lookUp("pair=p2")
	paste(t, b, "Give it 10 per year")
	assert.Equal(t, 1, d.b.allowed(1, "pair", "p2"), "the one limit that is left of two")

	require.Equal(t, 1, d.b.allowed(300, "method", "POST"))
	b.see("#key-list tbody tr", "posts")
	b.click("#key-list tbody button")
	b.see("#lookup-answer", "1 per year")
	paste(t, b, "10 per year for an hour")
	assert.Equal(t, 1, d.b.allowed(1, "method", "POST"), "a counter that is per nothing")
}

func linksToALookUpWithoutItsSecret(t *testing.T, b *browser, d deployment) {
	const secret = "sk-live-0123456789abcdefghijklmnop"
	d.a.allowed(2, "api_key", secret)
	b.lookUp("api_key=" + secret)
	b.see("#lookup-answer", "1 of 3")
	link := b.eval(`document.querySelector("#lookup-link").href`)
	assert.NotContains(t, link+b.eval("location.href"), "0123456789abcdef")
	b.open("about:blank")
	b.open(link)
	b.see("#lookup-answer", "1 of 3")
}

func listsARestartedReplicaOnce(t *testing.T, b *browser, d deployment) {
	b.see("#tiles", "Replicas 2")
	d.b.Kill()
	d.b.Restart()
	b.open("about:blank")
	b.open("http://" + d.b.AdminAddr + "/")
	b.see("#tiles", "Replicas")
	assert.Equal(t, "2", b.eval(`document.querySelectorAll("#replica-list tbody tr").length`))
}

func explainsAProxy(t *testing.T, b *browser, d deployment) {
	var failing atomic.Value // the start of the paths that get a 502
	failing.Store("/none")
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: d.b.AdminAddr}) // That rewrites Host.
		r.SetXForwarded()
	}}
	addr := testenv.StartUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, failing.Load().(string)) {
			http.Error(w, "<h1>Bad Gateway</h1>", http.StatusBadGateway)
			return
		}
		proxy.ServeHTTP(w, r)
	})
	page := "http://" + strings.Replace(addr, "127.0.0.1", "proxy.test", 1) + "/"
	b.open(page)
	b.see("#contact", "Live")
	assert.Empty(t, b.text("#unstarted"))
	b.lookUp("report=r1")
	b.see("#lookup-answer", "If a proxy rewrites the Host header, have it keep the browser's")

	failing.Store("/api/")
	b.see("#lost", "A proxy answered in the service's place, with status 502. It cannot reach the service")
	assert.NotContains(t, b.text("#lost"), "JSON")

	failing.Store("/assets/main.js")
	b.open("about:blank")
	b.open(page)
	b.see("#unstarted", "The page's scripts have not loaded")
}
