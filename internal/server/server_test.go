package server_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"envoy-rls/internal/server"
	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
)

func TestNewStartsNothing(t *testing.T) {
	config := configure(t, rulesFlag(t, twoAYear), "--redis="+testenv.FreeAddr(t))
	before := goleak.IgnoreCurrent()
	_, err := server.New(config, "test", zap.NewNop())
	require.NoError(t, err)
	goleak.VerifyNone(t, before)
	assert.False(t, testenv.Listening(config.GRPC.Addr))
}

func TestReloadTakesGoodRulesAtOnceAndKeepsThemOverBadOnes(t *testing.T) {
	s := start(t, rulesFlag(t, twoAYear))
	assert.Equal(t, "OK", s.call())
	for _, rules := range []string{strings.Replace(twoAYear, "unit: 2", "unit: 0", 1), "domain: shop\nlimit: 1"} {
		require.NoError(t, os.WriteFile(s.Rules.Path, []byte(rules), 0o600))
		s.Reload()
		assert.Equal(t, "OVER_LIMIT", s.call())
	}
}

func TestAReloadLogsWhatItChanges(t *testing.T) {
	s := start(t, rulesFlag(t, twoAYear))
	s.call()
	s.call()
	require.Equal(t, "OVER_LIMIT", s.call())
	s.Reload()
	assert.Zero(t, s.logs.FilterMessageSnippet("Limit").Len(), "neither the first load nor one that changes nothing")

	edited := strings.Replace(twoAYear, "year}", "month}", 1)
	for i := range 1000 {
		edited += fmt.Sprintf("  - {key: k%d, rate_limit: {requests_per_unit: 1, unit: day}}\n", i)
	}
	require.NoError(t, os.WriteFile(s.Rules.Path, []byte(edited), 0o600))
	s.Reload()
	assert.Equal(t, "OK", s.call())
	lines := s.logs.FilterMessageSnippet("Limit").All()
	require.Len(t, lines, 21)
	assert.Equal(t, "1000 added, 0 removed, 1 changed; 1001 with counters that start afresh", lines[0].ContextMap()["summary"])
	assert.Equal(t, zap.WarnLevel, lines[1].Level)
	assert.Equal(t, "changed shop user (yearly): unit year -> month; counters start afresh", lines[1].ContextMap()["change"])
}

func TestACallInFlightOutlivesTheStop(t *testing.T) {
	s := start(t, rulesFlag(t, `{domain: shop, descriptors: [{key: user,
		rate_limit: {algorithm: leaky_bucket, requests_per_unit: 1, unit: second, max_wait: 5s}}]}`))
	s.call()
	held := make(chan string)
	go func() { held <- s.call() }()
	testenv.Eventually(t, "the second call", func() bool {
		return strings.Contains(testenv.Get(t, "http://"+s.Admin.Addr+"/stats").Body, "total_requests: 2")
	})
	require.NoError(t, s.stop())
	assert.Equal(t, "OK", <-held)
}

func TestAReplicaLeavesTheCountBeforeItDisconnects(t *testing.T) {
	redis := redistest.Start(t)
	s := start(t, rulesFlag(t, twoAYear), "--redis="+redis.URL, "--replicas=5")
	testenv.Eventually(t, "the true count", func() bool {
		return strings.Contains(testenv.Get(t, "http://"+s.HTTP.Addr+"/metrics").Body, "\nenvoy_rls_replicas 1\n")
	})
	require.NoError(t, s.stop())

	next := start(t, rulesFlag(t, twoAYear), "--redis="+redis.URL, "--replicas=5")
	var metrics string
	testenv.Eventually(t, "its successor's first count", func() bool {
		metrics = testenv.Get(t, "http://"+next.HTTP.Addr+"/metrics").Body
		return strings.Contains(metrics, "\nenvoy_rls_replicas ") && !strings.Contains(metrics, "\nenvoy_rls_replicas 5\n")
	})
	assert.Contains(t, metrics, "\nenvoy_rls_replicas 1\n")
}

// Redis's timeout is longer than the test's patience.
func TestAFrozenRedisLeavesNothingRunningAfterTheStop(t *testing.T) {
	redis := redistest.Start(t)
	before := goleak.IgnoreCurrent()
	s := start(t, rulesFlag(t, twoAYear), "--redis="+redis.URL, "--redis-timeout=1h")
	assert.Equal(t, "OK", s.call())
	require.NoError(t, s.conn.Close())
	redis.Freeze()
	require.NoError(t, s.stop())
	testenv.Eventually(t, "every task to end", func() bool { return goleak.Find(before) == nil })
}

func TestRedisOverMutualTLS(t *testing.T) {
	ca := testenv.NewCA(t)
	redis, addr := redistest.StartTLS(t, ca)
	cert := ca.Issue()
	s := start(t, rulesFlag(t, twoAYear), "REDIS_URL="+addr, "REDIS_TLS=true", "CACHE_KEY_PREFIX=edge:",
		"REDIS_TLS_CACERT="+ca.CertFile, "REDIS_TLS_CLIENT_CERT="+cert.CertFile, "REDIS_TLS_CLIENT_KEY="+cert.KeyFile)
	assert.Equal(t, "OK", s.call())
	assert.NotEmpty(t, redis.Keys("edge:*"))
	assert.Empty(t, redis.Keys("[^e]*"))
}
