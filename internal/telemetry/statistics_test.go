package telemetry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/membackend"
	"envoy-rls/internal/telemetry/refstats"
	"envoy-rls/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const shopRules = `
domain: shop
descriptors:
  - {key: user, rate_limit: {requests_per_unit: 10, unit: year}}
  - {key: free, rate_limit: {unlimited: true}}
  - {key: trial, shadow_mode: true, rate_limit: {requests_per_unit: 2, unit: year}}
  - {key: ip, detailed_metric: true, rate_limit: {requests_per_unit: 2, unit: year}}
  - {key: file, value: "a*", rate_limit: {requests_per_unit: 2, unit: year}}
  - key: plan
    value: pro
    descriptors:
      - {key: route, value_to_metric: true, descriptors: [{key: m, rate_limit: {requests_per_unit: 2, unit: year}}]}
      - {key: path, value: "/a.b:c|d", rate_limit: {requests_per_unit: 2, unit: year}}
`

// shop is an engine and the telemetry that watches it.
type shop struct {
	*Telemetry
	t    *testing.T
	core *engine.Engine
}

func newShop(t *testing.T, stats StatsOptions) *shop {
	t.Helper()
	s := &shop{t: t, core: engine.New(engine.Options{Store: membackend.New(1000, nil)})}
	var err error
	s.Telemetry, err = New(Options{Logger: zap.NewNop(), Rules: s.core.Rules, NearLimitRatio: 0.8, Stats: stats})
	require.NoError(t, err)
	s.load(shopRules)
	return s
}

func (s *shop) load(rules string) {
	s.t.Helper()
	s.core.SetRules(configtest.Rules(s.t, "rules.yaml", rules))
	s.Reloaded(nil)
}

// decide observes a call that took 7 ms.
func (s *shop) decide(domain string, cost uint64, d limits.Descriptor) {
	call := &limits.Call{Domain: domain, Cost: cost, Descriptors: []limits.Descriptor{d}}
	verdict := s.core.Decide(call, time.Date(2024, time.June, 1, 0, 0, 0, 0, time.UTC))
	s.Observe(call, verdict, 7*time.Millisecond)
}

func entries(keysAndValues ...string) (d limits.Descriptor) {
	for i := 0; i < len(keysAndValues); i += 2 {
		d.Entries = append(d.Entries, limits.Entry{Key: keysAndValues[i], Value: keysAndValues[i+1]})
	}
	return d
}

func withOwnLimit(d limits.Descriptor) limits.Descriptor {
	d.Limit = limits.Rate{Amount: 2, Unit: limits.Year}
	return d
}

// trade makes the calls whose statistics the tests expect.
func (s *shop) trade() {
	for _, cost := range []uint64{7, 2, 3, 1} {
		s.decide("shop", cost, entries("user", "u1"))
	}
	for range 3 {
		for _, d := range []limits.Descriptor{
			entries("trial", "t"), entries("ip", "192.0.2.7"), entries("file", "ab"), withOwnLimit(entries("own", "v")),
			entries("plan", "pro", "route", "r1", "m", "GET"), entries("plan", "pro", "path", "/a.b:c|d"),
		} {
			s.decide("shop", 1, d)
		}
	}
	s.decide("shop", 4, entries("free", "x"))
	s.decide("nope", 1, entries("user", "u1"))
	s.Rejected("no_domain")
	s.Reloaded(errors.New("broken"))
}

// traded are the counters that envoyproxy/ratelimit has after those calls.
func traded() map[string]int {
	const service, limit = "ratelimit.service.", "ratelimit.service.rate_limit."
	want := map[string]int{
		limit + "shop.user.total_hits": 13, limit + "shop.user.within_limit": 9,
		limit + "shop.user.near_limit": 2, limit + "shop.user.over_limit": 3,
		limit + "shop.trial.shadow_mode": 1, limit + "nope.domain_not_found": 1,
		service + "config_load_success": 1, service + "config_load_error": 1,
		service + "call.should_rate_limit.service_error":  1,
		"ratelimit_server.ShouldRateLimit.total_requests": 25,
	}
	for _, name := range []string{"trial", "ip_192_0_2_7", "file_a*", "own_v", "plan_pro.route_r1.m", "plan_pro.path_/a.b_c_d"} {
		for counter, n := range map[string]int{"total_hits": 3, "within_limit": 2, "near_limit": 1, "over_limit": 1} {
			want[limit+"shop."+name+"."+counter] = n
		}
	}
	return want
}

func tradedLines(format string) (lines []string) {
	for name, n := range traded() {
		lines = append(lines, fmt.Sprintf(format, name, n))
	}
	return lines
}

func page(h http.Handler) string {
	response := httptest.NewRecorder()
	h.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	return response.Body.String()
}

func linesWithout(text, unwanted string) (lines []string) {
	for line := range strings.Lines(text) {
		if !strings.Contains(line, unwanted) {
			lines = append(lines, strings.TrimSuffix(line, "\n"))
		}
	}
	return lines
}

// flush runs the exporters as a stopping service does.
func (s *shop) flush() {
	ctx, cancel := context.WithCancel(s.t.Context())
	cancel()
	s.Run(ctx)
}

func TestStatsText(t *testing.T) {
	s := newShop(t, StatsOptions{})
	s.trade()
	assert.ElementsMatch(t, tradedLines("%s: %d"), linesWithout(page(s.StatsText(true)), ": 0\n"))

	public := page(s.StatsText(false))
	assert.Contains(t, public, "shop.user.total_hits: 13")
	assert.NotRegexp(t, "192_0_2_7|own_v|route_r1|nope", public)
}

func TestPrometheusNamesAndLabels(t *testing.T) {
	s := newShop(t, StatsOptions{Prometheus: true})
	assert.Contains(t, page(s.ReferenceMetrics()), `over_limit{domain="shop",key1="user"} 0`, "so that the first refusal is a rise")
	s.trade()
	for range 2 {
		assert.Subset(t, linesWithout(page(s.ReferenceMetrics()), "#"), []string{
			`ratelimit_service_rate_limit_total_hits{domain="shop",key1="user"} 13`,
			`ratelimit_service_rate_limit_within_limit{domain="shop",key1="user"} 9`,
			`ratelimit_service_rate_limit_near_limit{domain="shop",key1="user"} 2`,
			`ratelimit_service_rate_limit_over_limit{domain="shop",key1="user"} 3`,
			`ratelimit_service_rate_limit_shadow_mode{domain="shop",key1="trial"} 1`,
			`ratelimit_service_rate_limit_over_limit{domain="shop",key1="ip_192_0_2_7"} 1`,
			`ratelimit_service_rate_limit_over_limit{domain="shop",key1="plan_pro",key2="route_r1"} 1`,
			`ratelimit_service_rate_limit_over_limit{domain="shop",key1="plan_pro",key2="path_/a"} 1`,
			`ratelimit_service_rate_limit_nope_domain_not_found 1`,
			`ratelimit_service_should_rate_limit_error{err_type="service_error"} 1`,
			`ratelimit_service_config_load_success 1`,
			`ratelimit_service_config_load_error 1`,
			`ratelimit_service_total_requests{grpc_method="ShouldRateLimit"} 25`,
			`ratelimit_service_response_time_seconds_bucket{grpc_method="ShouldRateLimit",le="0.005"} 0`,
			`ratelimit_service_response_time_seconds_bucket{grpc_method="ShouldRateLimit",le="0.01"} 24`,
		})
	}
	assert.NotContains(t, page(s.Metrics()), "ratelimit_service", "the open port shows no client's value")
}

func TestResponseTimeInMilliseconds(t *testing.T) {
	s := newShop(t, StatsOptions{Prometheus: true, Milliseconds: true})
	s.decide("shop", 1, entries("user", "u1"))
	assert.Contains(t, page(s.ReferenceMetrics()), `ratelimit_service_response_time_seconds_sum{grpc_method="ShouldRateLimit"} 7`+"\n")
}

func TestAUsersMapping(t *testing.T) {
	s := newShop(t, StatsOptions{Prometheus: true, MapperFile: testenv.TempFile(t, "mapping.yaml", `
mappings:
  - {match: ratelimit.service.rate_limit.*.user.over_limit, name: refused, labels: {app: $1}}
  - {match: ratelimit_server.*.response_time, name: took, timer_type: histogram, buckets: [5, 10]}
  - {match: ".", match_type: regex, action: drop, name: dropped}
`)})
	s.trade()
	metrics := page(s.ReferenceMetrics())
	assert.Subset(t, linesWithout(metrics, "#"), []string{`refused{app="shop"} 3`, `took_bucket{le="5"} 0`, `took_bucket{le="10"} 24`})
	assert.NotContains(t, metrics, "ratelimit_")

	s = newShop(t, StatsOptions{Prometheus: true, MapperFile: testenv.TempFile(t, "mapping.yaml", "mappings: 1")})
	assert.Contains(t, page(s.ReferenceMetrics()), "ratelimit_service_config_load_success 1", "a broken file gives the built-in names")
}

func TestCountersSurviveAReloadAndGoWithTheirRule(t *testing.T) {
	s := newShop(t, StatsOptions{Prometheus: true})
	s.trade()
	page(s.ReferenceMetrics())
	s.load("{domain: shop, descriptors: [{key: new, rate_limit: {unit: day}}, {key: user, rate_limit: {requests_per_unit: 99, unit: year}}]}")
	s.decide("shop", 1, entries("user", "u1"))
	metrics := page(s.ReferenceMetrics())
	assert.Contains(t, metrics, `total_hits{domain="shop",key1="user"} 14`)
	assert.NotContains(t, metrics, `key1="trial"`)
}

func TestDisabledStatisticsLeaveOurOwn(t *testing.T) {
	s := newShop(t, StatsOptions{Disabled: true, Prometheus: true})
	s.trade()
	assert.Empty(t, page(s.StatsText(true)))
	assert.NotContains(t, page(s.ReferenceMetrics()), "ratelimit_")
	assert.Contains(t, page(s.Metrics()), "envoy_rls_call_duration_seconds_count 24")
}

func TestNamesFromClientsAreCapped(t *testing.T) {
	const extra = 50
	s := newShop(t, StatsOptions{Prometheus: true})
	for i := range (refstats.MaxClientNames + extra) / 2 {
		s.decide("shop", 1, entries("ip", fmt.Sprint(i)))
		s.decide("shop", 1, withOwnLimit(entries("own", fmt.Sprint(i))))
	}
	for i := range refstats.MaxUnknownDomains + extra {
		s.decide(fmt.Sprint("domain", i), 1, entries("user", "u1"))
	}
	s.decide("shop", 1, entries("ip", "0"))

	metrics := page(s.ReferenceMetrics())
	const hits = `ratelimit_service_rate_limit_total_hits{domain="shop",key1="`
	assert.Equal(t, refstats.MaxClientNames, strings.Count(metrics, hits+"ip_")+strings.Count(metrics, hits+"own_"))
	assert.Equal(t, refstats.MaxUnknownDomains, strings.Count(metrics, "_domain_not_found 1\n"))
	for _, line := range []string{hits + `_overflow"} 50`, hits + `ip_0"} 2`, "_overflow_domain_not_found 50"} {
		assert.True(t, strings.Contains(metrics, line+"\n"), line)
	}

	s.stats.table.ForgetIdle()
	s.decide("shop", 1, entries("ip", "0"))
	s.stats.table.ForgetIdle()
	s.decide("shop", 1, entries("ip", "late"))
	stats := page(s.StatsText(true))
	assert.Contains(t, stats, "shop.ip_0.total_hits: 3", "a name in use stays")
	assert.Contains(t, stats, "shop.ip_late.total_hits: 1", "idle ones make room")
}

func TestNamesFromRulesAreCapped(t *testing.T) {
	var rules strings.Builder
	rules.WriteString("domain: shop\ndescriptors:\n")
	for i := range refstats.MaxRuleNames + 2 {
		fmt.Fprintf(&rules, "- {key: k, value: %d, rate_limit: {requests_per_unit: 1, unit: day}}\n", i)
	}
	s := newShop(t, StatsOptions{})
	s.load(rules.String())
	for i := range refstats.MaxRuleNames + 2 {
		s.decide("shop", 1, entries("k", fmt.Sprint(i)))
	}
	stats := page(s.StatsText(false))
	assert.Equal(t, refstats.MaxRuleNames, strings.Count(stats, ".total_hits: 1\n"))
	assert.True(t, strings.Contains(stats, "_overflow._overflow.total_hits: 2\n"))
}

func TestAClientsValueStaysOneName(t *testing.T) {
	s := newShop(t, StatsOptions{Prometheus: true})
	s.decide("shop", 1, entries("ip", "a\nforged:9|c\xff\""))
	s.decide("shop", 1, entries("ip", strings.Repeat("x", 1<<20)))
	stats := page(s.StatsText(true))
	assert.Contains(t, stats, `shop.ip_a_forged_9_c_".total_hits: 1`)
	assert.Contains(t, stats, "shop.ip_"+strings.Repeat("x", 128)+".total_hits: 1")
	assert.Contains(t, page(s.ReferenceMetrics()), `total_hits{domain="shop",key1="ip_a_forged_9_c_\""} 1`)
}

func sendingTo(addr net.Addr, options StatsOptions) StatsOptions {
	to := netip.MustParseAddrPort(addr.String())
	options.Host, options.Port, options.FlushInterval = to.Addr().String(), int(to.Port()), time.Hour
	options.Tags = map[string]string{"env": "a.b"}
	return options
}

func TestStatsDOverTCP(t *testing.T) {
	server, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer server.Close()
	s := newShop(t, sendingTo(server.Addr(), StatsOptions{StatsD: true}))
	s.trade()
	s.flush()

	conn, err := server.Accept()
	require.NoError(t, err)
	defer conn.Close()
	got, err := io.ReadAll(conn)
	require.NoError(t, err)
	assert.ElementsMatch(t, tradedLines("%s.__env=a_b:%d|c"), linesWithout(string(got), "|ms"))
	assert.Equal(t, 24, strings.Count(string(got), "ratelimit_server.ShouldRateLimit.response_time.__env=a_b:7|ms\n"))
}

// overUDP returns the lines that a flush sends after the calls.
func overUDP(t *testing.T, options StatsOptions, calls func(*shop)) string {
	t.Helper()
	server, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	defer server.Close()
	s := newShop(t, sendingTo(server.LocalAddr(), options))
	calls(s)
	s.flush()

	const end = "end"
	_, err = server.WriteTo([]byte(end), server.LocalAddr())
	require.NoError(t, err)
	require.NoError(t, server.SetReadDeadline(time.Now().Add(time.Minute)))
	var got strings.Builder
	for packet := make([]byte, 1<<16); ; {
		n, _, err := server.ReadFrom(packet)
		require.NoError(t, err)
		if string(packet[:n]) == end {
			return got.String()
		}
		assert.LessOrEqual(t, n, 1432)
		assert.EqualValues(t, '\n', packet[n-1], "no line is split between packets")
		got.Write(packet[:n])
	}
}

func TestStatsDSamplesManyTimings(t *testing.T) {
	got := overUDP(t, StatsOptions{StatsD: true, Protocol: "udp"}, func(s *shop) {
		for range 2048 {
			s.decide("shop", 1, entries("user", "u1"))
		}
	})
	assert.Contains(t, got, "shop.user.total_hits.__env=a_b:2048|c\n")
	assert.Equal(t, 512, strings.Count(got, ":7|ms|@0.25\n"))
}

func TestDogStatsD(t *testing.T) {
	got := overUDP(t, StatsOptions{DogStatsD: true}, (*shop).trade)
	var counters []string
	for _, line := range linesWithout(got, "|ms") {
		line, _, _ = strings.Cut(line, "|c:") // In a container, the client adds its id.
		counters = append(counters, line)
	}
	assert.ElementsMatch(t, tradedLines("%s:%d|c|#env:a_b"), counters)
	assert.Equal(t, 24, strings.Count(got, "ratelimit_server.ShouldRateLimit.response_time:7.000000|ms|#env:a_b"))
}

func withMogrifier(pattern, tags string) StatsOptions {
	env := map[string]string{"PATTERN": pattern, "NAME": "rls.$2_total", "TAGS": tags}
	return StatsOptions{DogStatsD: true, FlushInterval: time.Hour, Mogrifiers: []string{"hits"}, Getenv: func(name string) string {
		return env[strings.TrimPrefix(name, "DOG_STATSD_MOGRIFIER_HITS_")]
	}}
}

func TestMogrifiersMoveNamesIntoTags(t *testing.T) {
	got := overUDP(t, withMogrifier(`^ratelimit\.service\.rate_limit\.shop\.(.*)\.total_(hits)$`, "rule:$1"), func(s *shop) {
		s.decide("shop", 2, entries("ip", "a,admin"))
	})
	assert.Contains(t, got, "rls.hits_total:2|c|#env:a_b,rule:ip_a_admin")
	assert.Contains(t, got, ".within_limit:2|c|#env:a_b")
}

func TestWrongOptionsAreNamed(t *testing.T) {
	for want, options := range map[string]StatsOptions{
		"flush interval":                          {StatsD: true},
		"want tcp or udp":                         {StatsD: true, FlushInterval: time.Hour, Protocol: "sctp"},
		"DOG_STATSD_MOGRIFIER_HITS_PATTERN is no": withMogrifier("", ""),
		"DOG_STATSD_MOGRIFIER_HITS_PATTERN: ":     withMogrifier("(", ""),
		`"rule" is not key:value`:                 withMogrifier(".", "rule"),
	} {
		_, err := New(Options{Logger: zap.NewNop(), Rules: engine.New(engine.Options{}).Rules, Stats: options})
		assert.ErrorContains(t, err, want)
	}
}

func TestTracingThatIsOffIsNotOnACallsPath(t *testing.T) {
	s, handler := newShop(t, StatsOptions{}), http.NewServeMux()
	assert.Empty(t, s.ServerOptions())
	assert.Same(t, handler, s.TraceHTTP(handler))
}

func TestRefundsAreNegativeHits(t *testing.T) {
	s := newShop(t, StatsOptions{})
	refund := entries("user", "u1")
	refund.Refund = true
	s.decide("shop", 7, entries("user", "u1"))
	s.decide("shop", 3, refund)
	assert.Subset(t, s.stats.table.Totals(true), map[string]uint64{
		"ratelimit.service.rate_limit.shop.user.total_hits": 7, "ratelimit.service.rate_limit.shop.user.total_negative_hits": 3,
	})
}

func TestSanitizedDotsStartNoLevel(t *testing.T) {
	s := newShop(t, StatsOptions{SanitizeDots: true})
	s.decide("shop", 1, entries("plan", "pro", "path", "/a.b:c|d"))
	s.decide("shop", 1, entries("ip", "a.example"))
	s.decide("shop", 1, withOwnLimit(entries("o.wn", "v.1", "k", "w")))
	for _, name := range []string{"plan_pro.path_/a_b_c_d", "ip_a_example", "o_wn_v_1.k_w"} {
		assert.EqualValues(t, 1, s.stats.table.Totals(true)["ratelimit.service.rate_limit.shop."+name+".total_hits"], name)
	}
}
