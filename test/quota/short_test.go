package quota

import (
	"math"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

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
