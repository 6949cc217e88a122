package testenv_test

import (
	"crypto/x509"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"envoy-rls/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestFreePortsAreDistinctThoughNothingListens(t *testing.T) {
	ports := map[int]bool{}
	for range 500 {
		ports[testenv.FreePort(t)] = true
	}
	assert.Len(t, ports, 500)
}

func TestRedisRestartsOnItsPort(t *testing.T) {
	redis := testenv.StartRedis(t)
	redis.Kill()
	assert.False(t, testenv.Listening(redis.Addr))
	redis.Restart()
	assert.True(t, testenv.Listening(redis.Addr))
	assert.Zero(t, redis.Stop())
}

func TestMainStopsWhatAFailedProgramStarted(t *testing.T) {
	var redis *testenv.Redis
	code := testenv.Main(func(tb testenv.TB) {
		redis = testenv.StartRedis(tb)
		testenv.Program(tb, "no-such-program")
	})
	assert.Equal(t, 1, code)
	assert.True(t, redis.Exited())
}

const proxyToApp = `
static_resources:
  listeners:
    - address: {socket_address: {address: 0.0.0.0, port_value: 80}}
      filter_chains:
        - filters:
            - name: tcp
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
                stat_prefix: app
                cluster: app
  clusters:
    - name: app
      type: STRICT_DNS
      load_assignment:
        cluster_name: app
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: app, port_value: 80}}}
`

func TestEnvoyReachesEveryAddressOfAHost(t *testing.T) {
	say := func(text string) string {
		return testenv.StartUpstream(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) })
	}
	envoy := testenv.StartEnvoy(t, proxyToApp, testenv.Hosts{"app": {say("a"), say("b")}})
	bodies := []string{testenv.Get(t, envoy.URL).Body, testenv.Get(t, envoy.URL).Body}
	assert.ElementsMatch(t, []string{"a", "b"}, bodies)
}

func TestEnvoyDoesNotStartWithAHostBeyondLoopback(t *testing.T) {
	assert.Equal(t, 1, testenv.Main(func(tb testenv.TB) { testenv.StartEnvoy(tb, proxyToApp, nil) }))
}

func TestCertificatesVerifyUnderTheirOwnCAOnly(t *testing.T) {
	ca := testenv.NewCA(t)
	leaf := ca.Issue("127.0.0.1", "spiffe://test/envoy").TLS.Leaf
	_, err := leaf.Verify(x509.VerifyOptions{Roots: ca.Pool, DNSName: "127.0.0.1"})
	require.NoError(t, err)
	assert.Equal(t, "spiffe://test/envoy", leaf.URIs[0].String())

	_, err = leaf.Verify(x509.VerifyOptions{Roots: testenv.NewCA(t).Pool})
	assert.Error(t, err)
}
