package quota

import (
	"context"
	"math"
	"regexp"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	rlqsv3 "github.com/envoyproxy/go-control-plane/envoy/service/rate_limit_quota/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"envoy-rls/internal/testenv"
)

// The tenants run side by side, so that they wait for the same reports. Their rates are low, and each step waits for its
// outcome, so that a busy machine only makes the test longer.
func TestThreeEnvoysOnTwoReplicas(t *testing.T) {
	m := startMesh(t, `
  - {key: tenant, rate_limit: {name: rate, algorithm: token_bucket, requests_per_unit: 30, unit: second}}
  - {key: tenant, value: unknown, rate_limit: {requests_per_unit: 0, unit: second}}
  - {key: tenant, value: metered, rate_limit: {requests_per_unit: 60, unit: year}}
`, nil, "--drain", "3s")
	busy, metered := m.offer("busy", 60, 20, 2), m.offer("metered", 5, 5, 5)
	blocked, garbled := m.offer("blocked", 4, 4), m.offer("\xff", 4)
	m.runUntil(1)
	m.run("override", "mesh", "tenant=blocked", "--amount", "0", "--for", "1h")

	lately := func(what string, fs flows, want, within float64) {
		testenv.Eventually(t, what, func() bool {
			now := m.second()
			return now >= 12 && math.Abs(fs.rate(now-5, now)-want) <= within && fs.between(now-5, now).refused > 0
		})
	}
	lately("the limit to be divided", busy, 30, 2)
	lately("the second Envoy's share", busy[1:2], 14, 2)
	assert.Zero(t, busy[2:].between(0, m.second()).refused, "the quiet Envoy loses nothing")
	lately("the quota to end", metered, 0, 0)
	assert.GreaterOrEqual(t, metered.between(0, m.second()).admitted, 60)
	lately("the override", blocked, 0, 0)
	lately("a header that is not UTF-8 to count as the tenant unknown", garbled, 0, 0)

	assert.Contains(t, m.run("top"), "tenant=busy")
	assert.Regexp(t, ` (0|-\d+) of 60`, m.run("inspect", "mesh", "tenant=metered"))
	assert.Equal(t, []float64{3, 9}, []float64{m.metric("envoy_rls_quota_streams"), m.metric("envoy_rls_quota_buckets")})
	assert.Positive(t, m.metric(`envoy_rls_checks_total{domain="mesh",limit="rate",result="refused"`))
	assert.Contains(t, testenv.Get(t, "http://"+m.Replicas[1].AdminAddr+"/api/v1/quotas").Body,
		`"args":"mesh tenant=busy","limit":"rate","rate":"30 per second","envoys":3`)
	assert.Regexp(t, `"rate":"60 per year"[^}]*"left":0`, testenv.Get(t, "http://"+m.Replicas[1].AdminAddr+"/api/v1/quotas").Body)

	m.Replicas[0].Signal(syscall.SIGTERM)
	assert.Zero(t, m.Replicas[0].Wait())
	assert.NotContains(t, m.Replicas[0].Output(), "Cutting off", "the streams ended within the drain")
	testenv.Eventually(t, "its Envoys to move", func() bool { return m.metric("envoy_rls_quota_streams") == 3 })
}

// The stream is the test's own, so that it can report while Redis is frozen.
func TestWhatIsReportedWhileRedisIsLateIsChargedOnce(t *testing.T) {
	rules := testenv.TempFile(t, "rules.yaml", `{domain: mesh, failure_mode: local, descriptors: [
  {key: tenant, rate_limit: {algorithm: fixed_window, requests_per_unit: 10000, unit: year}},
  {key: tenant, value: spent, rate_limit: {algorithm: fixed_window, requests_per_unit: 100, unit: year}}]}`)
	m := &mesh{t: t, Stack: testenv.StartStack(t, testenv.StackOptions{Rules: rules, Replicas: 2, Args: []string{"--redis-timeout", "100ms"}})}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	stream, err := rlqsv3.NewRateLimitQuotaServiceClient(testenv.Dial(t, m.Replicas[0].GRPCAddr)).StreamRateLimitQuotas(ctx)
	require.NoError(t, err)

	var deniesSpent, allowedSpent atomic.Bool
	go func() {
		for response, err := stream.Recv(); err == nil; response, err = stream.Recv() {
			for _, a := range response.GetBucketAction() {
				if a.GetBucketId().GetBucket()["tenant"] != "spent" {
					continue
				}
				if a.GetQuotaAssignmentAction().GetRateLimitStrategy().GetBlanketRule() == typev3.RateLimitStrategy_DENY_ALL {
					deniesSpent.Store(true)
				} else {
					allowedSpent.Store(true)
				}
			}
		}
	}()
	report := func(tenant string, allowed, denied uint64) {
		require.NoError(t, stream.Send(&rlqsv3.RateLimitQuotaUsageReports{Domain: "mesh", BucketQuotaUsages: []*rlqsv3.RateLimitQuotaUsageReports_BucketQuotaUsage{{
			BucketId: &rlqsv3.BucketId{Bucket: map[string]string{"tenant": tenant}}, TimeElapsed: durationpb.New(5 * time.Second),
			NumRequestsAllowed: allowed, NumRequestsDenied: denied,
		}}}))
	}
	// The other replica looks, so that only what has reached Redis counts.
	used := func(tenant, count string) func() bool {
		return func() bool {
			output, err := m.try("usage", "mesh", "tenant="+tenant, "--json")
			return err == nil && regexp.MustCompile(`"used": ?`+count+`\b`).MatchString(output)
		}
	}
	report("acme", 1, 0)
	report("spent", 100, 0)
	testenv.Eventually(t, "the first charge", used("acme", "1"))
	testenv.Eventually(t, "the quota to be spent", used("spent", "100"))

	m.Redis.Freeze()
	for range 3 { // The first is sent and gets no answer. The others are not sent.
		report("acme", 300, 0)
		report("spent", 0, 50)
		time.Sleep(1100 * time.Millisecond)
	}
	m.Redis.Thaw()
	testenv.Eventually(t, "all 901 requests to be charged", used("acme", "901"))
	time.Sleep(2 * time.Second)
	assert.True(t, used("acme", "901")(), "none is charged twice")
	assert.True(t, deniesSpent.Load())
	assert.False(t, allowedSpent.Load(), "a spent quota stays spent")
}
