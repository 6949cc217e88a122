package check

import (
	"net"
	"net/http"
	"os/exec"
	"testing"
	"time"

	rlqsv3 "github.com/envoyproxy/go-control-plane/envoy/service/rate_limit_quota/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"envoy-rls/internal/testenv"
)

const (
	quotaConfig = `"@type": ~http.rate_limit_quota.v3.RateLimitQuotaFilterConfig, domain: ID, rlqs_server: {envoy_grpc: {cluster_name: ID}}, FILTER
                  bucket_matchers: {on_no_match: {action: {name: all, typed_config: {"@type": ~http.rate_limit_quota.v3.RateLimitQuotaBucketSettings,
                    bucket_id_builder: {bucket_id_builder: {user: {string_value: u}}}, MORE reporting_interval: 5s}}}}`
	quotaOverride = `"@type": ~http.rate_limit_quota.v3.RateLimitQuotaOverride, domain: other`

	denyAll    = `blanket_rule: DENY_ALL`
	twoTokens  = `token_bucket: {max_tokens: 2, tokens_per_fill: 2, fill_interval: 3600s}`
	twoAnHour  = `requests_per_time_unit: {requests_per_time_unit: 2, time_unit: HOUR}`
	noneOfThem = `{default_value: {numerator: 0}},`
)

func quotaSetUp(t *testing.T, e edits) setUp {
	t.Helper()
	return newSetUp(t, "quota", edits{limiter, "{name: limiter, typed_config: {" + quotaConfig + "}},", onRoute, ""}.and(e...))
}

func unassigned(strategy string) edits {
	return edits{"MORE", "no_assignment_behavior: {fallback_rate_limit: {" + strategy + "}},"}
}

func expired(behavior string) edits {
	return edits{"MORE", "expired_assignment_behavior: {expired_assignment_behavior_timeout: 3600s, " + behavior + "},"}
}

func onQuotaRoute(config string) edits {
	return edits{"ROUTE", "typed_per_filter_config: {limiter: {" + config + "}},"}
}

func optional(config string) string {
	return `"@type": type.googleapis.com/envoy.config.route.v3.FilterConfig, is_optional: true, config: {` + config + "}"
}

// startQuota checks that a set-up has that finding, or none, and runs it with a quota service at addr.
func startQuota(t *testing.T, finding string, e edits, addr string) *testenv.Envoy {
	t.Helper()
	s := quotaSetUp(t, e)
	if found := findings(t, s.rules, bootstrap(s)); finding == "" {
		assert.Empty(t, found)
	} else {
		assert.Contains(t, found, finding)
	}
	return testenv.StartEnvoy(t, bootstrap(s), testenv.Hosts{"envoy-rls": {addr}, "upstream": {testenv.StartUpstream(t, nil)}})
}

func TestQuotaFindingsWithTheServiceDown(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		finding string
		edits   edits
		passed  int // of 4
	}{
		{"", unassigned(denyAll), 0},
		{"does not implement requests_per_time_unit", unassigned(twoAnHour), 4},
		{"ignores filter_enabled", unassigned(denyAll).and("FILTER", "filter_enabled: "+noneOfThem), 0},
		{"ignores filter_enforced", unassigned(denyAll).and("FILTER", "filter_enforced: "+noneOfThem), 0},
		{"Envoy ignores this RateLimitQuotaOverride", unassigned(denyAll).and(onQuotaRoute(optional(quotaOverride + ", bucket_matchers: {}"))...), 0},
	} {
		assert.Equal(t, c.passed, passed(t, startQuota(t, c.finding, c.edits, testenv.FreeAddr(t)).URL), c.finding)
	}
}

func TestATokenBucketWithoutAnAssignmentCrashesEnvoy(t *testing.T) {
	t.Parallel()
	envoy := startQuota(t, "a token_bucket in no_assignment_behavior crashes Envoy", unassigned(twoTokens), testenv.FreeAddr(t))
	testenv.Eventually(t, "Envoy to crash", func() bool {
		if response, err := http.Get(envoy.URL + "/login"); err == nil {
			_ = response.Body.Close()
		}
		return envoy.Exited()
	})
	assert.Contains(t, envoy.Output(), "Segmentation fault")
}

func TestEnvoyRefusesQuotaConfigurationOnARoute(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{"RateLimitQuotaOverride": quotaOverride, "RateLimitQuotaFilterConfig": optional(quotaConfig)} {
		s := quotaSetUp(t, onQuotaRoute(config))
		assert.Contains(t, findings(t, s.rules, bootstrap(s)), "error: Envoy refuses a "+name)
		output, err := exec.Command(testenv.Program(t, "envoy"), "--mode", "validate", "--config-yaml", bootstrap(s)).CombinedOutput()
		assert.Error(t, err)
		assert.Contains(t, string(output), "error initializing configuration")
	}
}

// briefQuota answers a stream's first report with an assignment that denies all for two seconds, and then only listens.
type briefQuota struct {
	rlqsv3.UnimplementedRateLimitQuotaServiceServer
	reports chan time.Time
}

func (q briefQuota) StreamRateLimitQuotas(stream rlqsv3.RateLimitQuotaService_StreamRateLimitQuotasServer) error {
	for first := true; ; first = false {
		report, err := stream.Recv()
		if err != nil {
			return err
		}
		select {
		case q.reports <- time.Now():
		default:
		}
		if !first {
			continue
		}
		err = stream.Send(&rlqsv3.RateLimitQuotaResponse{BucketAction: []*rlqsv3.RateLimitQuotaResponse_BucketAction{{
			BucketId: report.GetBucketQuotaUsages()[0].GetBucketId(),
			BucketAction: &rlqsv3.RateLimitQuotaResponse_BucketAction_QuotaAssignmentAction_{
				QuotaAssignmentAction: &rlqsv3.RateLimitQuotaResponse_BucketAction_QuotaAssignmentAction{
					AssignmentTimeToLive: durationpb.New(2 * time.Second),
					RateLimitStrategy: &typev3.RateLimitStrategy{
						Strategy: &typev3.RateLimitStrategy_BlanketRule_{BlanketRule: typev3.RateLimitStrategy_DENY_ALL},
					},
				},
			},
		}}})
		if err != nil {
			return err
		}
	}
}

func startBriefQuota(t *testing.T) (addr string, reports <-chan time.Time) {
	listener, err := net.Listen("tcp", testenv.FreeAddr(t))
	require.NoError(t, err)
	q, server := briefQuota{reports: make(chan time.Time, 3)}, grpc.NewServer()
	rlqsv3.RegisterRateLimitQuotaServiceServer(server, q)
	go func() { _ = server.Serve(listener) }() // It ends with Stop.
	t.Cleanup(server.Stop)
	return listener.Addr().String(), q.reports
}

func TestQuotaFindingsOnceAnAssignmentHasExpired(t *testing.T) {
	t.Parallel()
	cases := []struct {
		finding string
		edits   edits
		passed  int // of 4, after the first that passes
		url     string
	}{
		{finding: "", edits: expired("fallback_rate_limit: {" + twoTokens + "}"), passed: 1},
		{finding: "does not implement requests_per_time_unit", edits: expired("fallback_rate_limit: {" + twoAnHour + "}"), passed: 4},
		{finding: "ignores reuse_last_assignment", edits: expired("reuse_last_assignment: {}"), passed: 4},
	}
	for i, c := range cases {
		addr, _ := startBriefQuota(t)
		url := startQuota(t, c.finding, c.edits, addr).URL
		testenv.Eventually(t, "the assignment", func() bool { return !ask(t, url, 0) })
		cases[i].url = url
	}
	for _, c := range cases {
		testenv.Eventually(t, "its end", func() bool { return ask(t, c.url, 0) })
		assert.Equal(t, c.passed, passed(t, c.url), c.finding)
	}
}

func TestEnvoyReportsEveryFiveSecondsWhateverItIsTold(t *testing.T) {
	t.Parallel()
	addr, reports := startBriefQuota(t)
	envoy := startQuota(t, "reports every 5s, not every 1s", edits{"interval: 5s", "interval: 1s"}, addr)
	ask(t, envoy.URL, 0)
	testenv.Eventually(t, "two reports", func() bool { return len(reports) >= 2 })
	first, second := <-reports, <-reports
	assert.Greater(t, second.Sub(first), 2*time.Second)
}
