//go:build faults

package quota

import (
	"fmt"
	"math"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/testenv"
)

const (
	limit    = 300
	interval = 5 // seconds between Envoy's reports

	tokenBucket = "{name: rate, algorithm: token_bucket, requests_per_unit: 300, unit: second}"
	anyTenant   = "  - {key: tenant, rate_limit: " + tokenBucket + "}\n"
)

// assertAtTheLimit holds each five seconds to 95 to 103% of the limit.
func assertAtTheLimit(t *testing.T, what string, fs flows, from, to int) {
	t.Helper()
	var percents []float64
	for second := from; second+interval <= to; second += interval {
		percents = append(percents, math.Round(1000*fs.rate(second, second+interval)/limit)/10)
	}
	t.Logf("%s, %d to %d s: %.1f%% of the limit; in each 5 s, %v", what, from, to, 100*fs.rate(from, to)/limit, percents)
	assert.GreaterOrEqual(t, slices.Min(percents), 95.0, what)
	assert.LessOrEqual(t, slices.Max(percents), 103.0, what)
}

func TestSharesFollowTheLoad(t *testing.T) {
	m := startMesh(t, anyTenant, nil)
	busy, steady := m.offer("busy", 600, 200, 20), m.offer("steady", 200, 60, 20)
	m.runUntil(60)
	busy[0].rate.Store(20)
	busy[2].rate.Store(600)
	m.runUntil(120)

	t.Logf("the first 5 s: %.0f%% of the limit", 100*busy.rate(0, interval)/limit)
	assertAtTheLimit(t, "offered 600, 200 and 20", busy, 15, 60)
	assertAtTheLimit(t, "offered 20, 200 and 600", busy, 75, 120)
	assert.Zero(t, busy[2:].between(0, 60).refused+busy[:1].between(61, 120).refused, "the quiet Envoy loses nothing")
	total, most := busy.between(0, 120), 120*limit+limit+interval*limit
	t.Logf("in two minutes: %d admitted, of at most %d", total.admitted, most)
	assert.LessOrEqual(t, total.admitted, most)
	assert.Zero(t, total.failed)
	assert.Zero(t, steady.between(0, 120).refused, "steady traffic below the limit")
}

// midday is a time zone whose day ends twelve hours from now, more or less.
func midday() string { return fmt.Sprintf("Etc/GMT%+d", time.Now().UTC().Hour()-12) }

const callingEnvoy = `
static_resources:
  listeners:
    - filter_chains:
        - filters:
            - name: http
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: http
                route_config:
                  virtual_hosts:
                    - name: app
                      domains: ["*"]
                      rate_limits: [{actions: [{request_headers: {header_name: x-tenant-id, descriptor_key: tenant}}]}]
                      routes: [{match: {prefix: /}, route: {cluster: upstream}}]
                http_filters:
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: mesh
                      timeout: 30s
                      rate_limit_service: {transport_api_version: V3, grpc_service: {envoy_grpc: {cluster_name: envoy-rls}}}
                  - {name: router, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}}
  clusters:
    - name: envoy-rls
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: {http2_protocol_options: {}}
      load_assignment: {cluster_name: envoy-rls, endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: envoy-rls}}}}]}]}
    - name: upstream
      load_assignment: {cluster_name: upstream, endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: upstream}}}}]}]}
`

func TestAFourthEnvoyCallsShouldRateLimit(t *testing.T) {
	for _, algorithm := range []string{"token_bucket", "fixed_window"} {
		t.Run(algorithm, func(t *testing.T) {
			m := startMesh(t, testenv.Replace(t, anyTenant, "token_bucket", algorithm), nil)
			m.Envoys = append(m.Envoys, testenv.StartEnvoy(t, callingEnvoy, testenv.Hosts{
				"envoy-rls": {m.Replicas[0].GRPCAddr, m.Replicas[1].GRPCAddr}, "upstream": {m.upstream},
			}))
			all := m.offer("acme", 600, 200, 20, 200)
			m.runUntil(60)
			t.Logf("30 to 60 s: %.0f, %.0f and %.0f a second by quota, and %.0f by calls",
				all[:1].rate(30, 60), all[1:2].rate(30, 60), all[2:3].rate(30, 60), all[3:].rate(30, 60))
			assert.InDelta(t, 99, 100*all.rate(30, 60)/limit, 4)
			for _, i := range []int{0, 1, 3} {
				assert.InDelta(t, 93, all[i:i+1].rate(30, 60), 15, "Envoy %d", i+1)
			}
		})
	}
}

func TestADailyQuotaEndsAtItsAmount(t *testing.T) {
	const amount, traffic = 10_000, 820
	m := startMesh(t, fmt.Sprintf("  - {key: tenant, rate_limit: {requests_per_unit: %d, unit: day, time_zone: %s}}\n", amount, midday()), nil)
	all := m.offer("acme", 600, 200, 20)
	m.runUntil(70) // Each round of reports hands out only most of what is left, so the last few requests take several.
	admitted := all.between(0, 70).admitted
	t.Logf("%d admitted of %d, at %d a second", admitted, amount, traffic)
	assert.GreaterOrEqual(t, admitted, amount)
	assert.LessOrEqual(t, admitted, amount+len(m.Envoys))
	assert.GreaterOrEqual(t, all.between(0, 40).admitted, amount*99/100)
	assert.Zero(t, all.between(65, 70).admitted)
}

func TestAnOverrideReachesEnvoyByItsNextReport(t *testing.T) {
	m := startMesh(t, anyTenant, nil)
	lowered, blocked := m.offer("lowered", 100, 100, 20), m.offer("blocked", 20, 20, 20)
	m.runUntil(7)
	m.run("override", "mesh", "tenant=lowered", "--amount", "100", "--for", "1h")
	m.run("override", "mesh", "tenant=blocked", "--amount", "0", "--for", "1h")
	m.runUntil(21) // The next reports are at 10 s.
	t.Logf("from the next report: %.0f a second of 100, and %.0f of 0", lowered.rate(11, 21), blocked.rate(11, 21))
	assert.InDelta(t, 100, lowered.rate(11, 21), 10)
	assert.Zero(t, blocked.rate(11, 21))
}

func TestTheShareOfTheDeadReturns(t *testing.T) {
	m := startMesh(t, anyTenant, nil)
	all := m.offer("acme", 300, 300, 20)
	m.runUntil(21)
	m.Replicas[0].Kill()
	m.runUntil(51)
	m.Envoys[0].Kill()
	m.runUntil(71)
	assertAtTheLimit(t, "a replica killed at 21 s", all, 36, 51)
	assertAtTheLimit(t, "an Envoy killed at 51 s", all, 56, 71)
	assert.Zero(t, all[2:].between(0, 71).refused)
}

func TestARollingRestartRefusesNothingExtra(t *testing.T) {
	const drain = 5 * time.Second
	m := startMesh(t, anyTenant, nil, "--drain", drain.String())
	busy, steady := m.offer("busy", 600, 200, 20), m.offer("steady", 200, 60, 20)
	for i, r := range m.Replicas {
		m.runUntil(17 + 15*i)
		told := time.Now()
		r.Signal(syscall.SIGTERM)
		assert.Zero(t, r.Wait())
		t.Logf("a replica with open streams was gone %.1f s after SIGTERM", time.Since(told).Seconds())
		assert.Less(t, time.Since(told), drain+time.Second)
		r.Restart()
	}
	m.runUntil(60)
	t.Logf("15 to 60 s: %.1f%% of the limit", 100*busy.rate(15, 60)/limit)
	assert.InDelta(t, 101, 100*busy.rate(15, 60)/limit, 4)
	assertAtTheLimit(t, "after both", busy, 45, 60)
	assert.Zero(t, steady.between(0, 60).refused+busy[2:].between(0, 60).refused)
}

func TestEachFailureModeDoesWhatItSays(t *testing.T) {
	var rules string
	want := map[string]float64{"open": 120, "closed": 0, "local": 60, "error": 30}
	for mode := range want {
		rules += fmt.Sprintf("  - {key: tenant, value: %s, failure_mode: %[1]s, rate_limit: {algorithm: token_bucket, requests_per_unit: 60, unit: second}}\n", mode)
	}
	m := startMesh(t, rules, func(config string) string {
		const allow = "fallback_rate_limit: {blanket_rule: ALLOW_ALL}\n"
		return testenv.Replace(t, config, allow, allow+"                                    expired_assignment_behavior: {expired_assignment_behavior_timeout: 3600s, "+
			"fallback_rate_limit: {token_bucket: {max_tokens: 10, tokens_per_fill: 10, fill_interval: 1s}}}\n")
	})
	tenants := map[string]flows{}
	for mode := range want {
		tenants[mode] = m.offer(mode, 50, 50, 20)
	}
	m.runUntil(12)
	m.Redis.Kill()
	m.runUntil(30)
	m.Redis.Restart()
	m.runUntil(50)
	for mode, fs := range tenants {
		t.Logf("%s: %.0f a second without Redis and %.0f after, of 120 offered to a limit of 60", mode, fs.rate(15, 30), fs.rate(40, 50))
		assert.InDelta(t, want[mode], fs.rate(15, 30), want[mode]*0.08, mode)
		assert.InDelta(t, 60, fs.rate(40, 50), 5, mode)
	}
}

func TestAHeaderThatIsNotUTF8(t *testing.T) {
	t.Run("is limited under the shipped matcher", func(t *testing.T) {
		m := startMesh(t, anyTenant, nil)
		garbled, other := m.offer("\xff", 300, 200, 20), m.offer("acme", 300, 200, 20)
		m.runUntil(25)
		assertAtTheLimit(t, "the header", garbled, 15, 25)
		assertAtTheLimit(t, "another tenant", other, 15, 25)
	})
	t.Run("harms no other bucket without it", func(t *testing.T) {
		m := startMesh(t, anyTenant, func(config string) string {
			return testenv.Replace(t, config, "safe_regex: {google_re2: {}, regex: '[ -~]+'}", "prefix: t")
		})
		m.offer("t\xff", 20, 20, 20)
		other := m.offer("tenant", 300, 200, 20)
		m.runUntil(25)
		assertAtTheLimit(t, "another tenant", other, 15, 25)
		assert.Positive(t, m.metric(`envoy_rls_quota_degraded_total{reason="invalid_utf8"}`))
	})
}
