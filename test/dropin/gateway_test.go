package dropin

import (
	"crypto/tls"
	"fmt"
	"os"
	"strings"
	"testing"

	rlsconfig "github.com/envoyproxy/go-control-plane/ratelimit/config/ratelimit/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"envoy-rls/internal/testenv"
	"envoy-rls/test/kube"
)

// gatewayEnv is the environment that Envoy Gateway 1.9 gives its rate limit service.
var gatewayEnv = []string{
	"RUNTIME_ROOT=/data",
	"RUNTIME_SUBDIRECTORY=ratelimit",
	"RUNTIME_IGNOREDOTFILES=true",
	"RUNTIME_WATCH_ROOT=false",
	"LOG_LEVEL=info",
	"USE_STATSD=false",
	"CONFIG_TYPE=GRPC_XDS_SOTW",
	"CONFIG_GRPC_XDS_SERVER_URL=envoy-gateway:18001",
	"CONFIG_GRPC_XDS_NODE_ID=envoy-ratelimit",
	"GRPC_SERVER_USE_TLS=true",
	"GRPC_SERVER_TLS_CERT=/certs/tls.crt",
	"GRPC_SERVER_TLS_KEY=/certs/tls.key",
	"GRPC_SERVER_TLS_CA_CERT=/certs/ca.crt",
	"CONFIG_GRPC_XDS_SERVER_USE_TLS=true",
	"CONFIG_GRPC_XDS_CLIENT_TLS_CERT=/certs/tls.crt",
	"CONFIG_GRPC_XDS_CLIENT_TLS_KEY=/certs/tls.key",
	"CONFIG_GRPC_XDS_SERVER_TLS_CACERT=/certs/ca.crt",
	"FORCE_START_WITHOUT_INITIAL_CONFIG=true",
	"REDIS_SOCKET_TYPE=tcp",
	"REDIS_URL=redis.redis.svc:6379",
	"USE_PROMETHEUS=true",
	"PROMETHEUS_ADDR=:19001",
	"PROMETHEUS_MAPPER_YAML=/etc/statsd-exporter/conf.yaml",
}

// Names of the kind that Envoy Gateway makes.
const (
	listener = "default/eg/http"
	route    = "httproute/default/backend/rule/0/match/0/*"
	perUser  = "rule-0-match-0"
)

// mapper has the mappings that Envoy Gateway's file has for the series that this test reads.
const mapper = `
mappings:
  - {match: ratelimit.service.rate_limit.*.*.over_limit, name: ratelimit_service_rate_limit_over_limit,
     timer_type: histogram, labels: {domain: $1, key1: $2}}
  - {match: 'ratelimit\.service\.rate_limit\.([^\.]*)\.([^\.]*)\.([^\.]*)(\..*)?\.over_limit', match_type: regex,
     name: ratelimit_service_rate_limit_over_limit, timer_type: histogram, labels: {domain: $1, key1: $2, key2: $3}}
  - {match: ratelimit_server.*.total_requests, match_metric_type: counter,
     name: ratelimit_service_total_requests, labels: {grpc_method: $1}}
  - {match: ratelimit_server.*.response_time, timer_type: histogram,
     name: ratelimit_service_response_time_seconds, labels: {grpc_method: $1}}
  - {match: ratelimit.service.config_load_success, match_metric_type: counter, name: ratelimit_service_config_load_success}
`

// policy is what a BackendTrafficPolicy with a limit for each x-user-id becomes.
func policy(amount uint32, unit rlsconfig.RateLimitUnit) *rlsconfig.RateLimitConfig {
	return &rlsconfig.RateLimitConfig{Name: listener, Domain: listener, Descriptors: []*rlsconfig.RateLimitDescriptor{{
		Key: route, Value: route,
		Descriptors: []*rlsconfig.RateLimitDescriptor{{
			Key: perUser, RateLimit: &rlsconfig.RateLimitPolicy{RequestsPerUnit: amount, Unit: unit},
		}},
	}}}
}

const year = rlsconfig.RateLimitUnit_YEAR

// gateway is the service's pod in an installation of Envoy Gateway.
type gateway struct {
	*kube.Pod
	t       *testing.T
	ca      *testenv.CA
	redis   *testenv.Redis
	xdsAddr string
}

func newGateway(t *testing.T) *gateway {
	t.Helper()
	g := &gateway{t: t, redis: testenv.StartRedis(t), xdsAddr: testenv.FreeAddr(t)}
	g.Pod = kube.NewPod(t, "envoy-gateway:18001", g.xdsAddr, "redis.redis.svc:6379", g.redis.Addr)
	g.Mount("/etc/statsd-exporter", map[string]string{"conf.yaml": mapper})
	g.issueCertificates()
	return g
}

// issueCertificates fills the Secret from a new authority.
func (g *gateway) issueCertificates() {
	g.t.Helper()
	g.ca = testenv.NewCA(g.t)
	cert, secret := g.ca.Issue(), map[string]string{}
	for name, path := range map[string]string{"tls.crt": cert.CertFile, "tls.key": cert.KeyFile, "ca.crt": g.ca.CertFile} {
		text, err := os.ReadFile(path)
		require.NoError(g.t, err)
		secret[name] = string(text)
	}
	g.Mount("/certs", secret)
}

// startEnvoy returns the URL of an Envoy that trusts the current authority alone.
func (g *gateway) startEnvoy() string {
	g.t.Helper()
	const cluster = "ratelimit_cluster"
	cert := g.ca.Issue()
	return kube.StartProxy(g.t, kube.Proxy{
		Cluster: cluster,
		Filter:  filter(listener, cluster),
		RouteConfig: fmt.Sprintf(`{
			"@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute, domain: %q,
			rate_limits: [{actions: [
				{generic_key: {descriptor_key: %[2]q, descriptor_value: %[2]q}},
				{request_headers: {descriptor_key: %q, header_name: x-user-id}}]}]}`, listener, route, perUser),
		TLS: fmt.Sprintf(`{
			"@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext,
			common_tls_context: {
				tls_params: {tls_maximum_protocol_version: TLSv1_3},
				tls_certificates: [{certificate_chain: {filename: %q}, private_key: {filename: %q}}],
				validation_context: {trusted_ca: {filename: %q}}}}`, cert.CertFile, cert.KeyFile, g.ca.CertFile),
	}, g.Pod).URL
}

func (g *gateway) awaitMetric(line string) {
	g.t.Helper()
	g.Await(line, func() bool { return strings.Contains(testenv.Get(g.t, "http://"+g.Addr(19001)+"/metrics").Body, line) })
}

func user(name string) []string { return []string{"x-user-id", name} }

func TestEnvoyGateway(t *testing.T) {
	t.Parallel()
	g := newGateway(t)

	t.Log("The service is healthy before there is a controller.")
	start(g.Pod, gatewayEnv...)
	url := g.startEnvoy()

	t.Log("A policy limits each user.")
	controller := startController(t, g.xdsAddr, g.ca)
	controller.publish(policy(2, year))
	awaitLimit(t, "2", url, user("probe")...)
	assert.Equal(t, []int{200, 200, 429}, kube.Statuses(t, 3, url, user("u1")...))
	assert.Equal(t, []int{200}, kube.Statuses(t, 1, url, user("u2")...))

	t.Log("Dashboards find their series.")
	g.awaitMetric(fmt.Sprintf(`ratelimit_service_rate_limit_over_limit{domain=%q,key1="%[2]s_%[2]s",key2=%q} 1`, listener, route, perUser))
	g.awaitMetric(`ratelimit_service_total_requests{grpc_method="ShouldRateLimit"}`)
	g.awaitMetric(`ratelimit_service_response_time_seconds_bucket{grpc_method="ShouldRateLimit"`)
	g.awaitMetric("\nratelimit_service_config_load_success ")
	assert.NotContains(t, g.Output(), "ERROR", "the mapping file is understood")

	t.Log("The rules outlive the controller, and the next one may reuse a version for other rules.")
	controller.Stop()
	assert.Equal(t, []int{429}, kube.Statuses(t, 1, url, user("u1")...))
	controller = startController(t, g.xdsAddr, g.ca)
	controller.publish(policy(5, year))
	awaitLimit(t, "5", url, user("probe")...)
	assert.Equal(t, []int{200, 429}, kube.Statuses(t, 2, url, user("u1")...), "usage is kept")

	t.Log("Deleting the last policy lifts the limit.")
	controller.publish()
	awaitLimit(t, "", url, user("u1")...)
}

func TestEnvoyGatewayRotatesCertificates(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	controller := startController(t, g.xdsAddr, g.ca)
	controller.publish(policy(2, year))
	start(g.Pod, gatewayEnv...)
	g.awaitMetric("\nratelimit_service_config_load_success 1")

	g.issueCertificates()
	controller.Stop()
	startController(t, g.xdsAddr, g.ca).publish(policy(3, year))
	g.Await("the new certificate on gRPC", func() bool {
		conn, err := tls.Dial("tcp", g.Addr(8081), &tls.Config{RootCAs: g.ca.Pool, NextProtos: []string{"h2"}})
		return err == nil && conn.Close() == nil
	})
	awaitLimit(t, "3", g.startEnvoy(), user("u1")...)
}

func TestEnvoyGatewayOverlay(t *testing.T) {
	t.Parallel()
	var shipped struct{ Data map[string]string }
	require.NoError(t, yaml.Unmarshal([]byte(testenv.RepoFile(t, "envoy/gateway/overlay.yaml")), &shipped))
	g := newGateway(t)
	g.Mount("/etc/envoy-rls", shipped.Data)
	controller := startController(t, g.xdsAddr, g.ca)
	controller.publish(policy(100, rlsconfig.RateLimitUnit_SECOND))
	start(g.Pod, append([]string{"RLS_OVERLAY=/etc/envoy-rls/overlay.yaml"}, gatewayEnv...)...)
	url := g.startEnvoy()
	awaitAlgorithm := func(name string) {
		g.Await(name, func() bool { return strings.Contains(testenv.Get(t, "http://"+g.Addr(6070)+"/rlconfig").Body, name) })
	}
	awaitAlgorithm("token_bucket")

	t.Log("An edit applies to the rules that have come.")
	controller.publish(policy(100, year))
	g.Mount("/etc/envoy-rls", map[string]string{"overlay.yaml": shipped.Data["overlay.yaml"] +
		"  - {domain: default/*, unit: year, algorithm: sliding_log}\n"})
	awaitAlgorithm("sliding_log")
	controller.publish(policy(2, year))
	awaitLimit(t, "2", url, user("probe")...)

	t.Log("Its failure mode keeps the limit without Redis.")
	g.redis.Kill()
	assert.Equal(t, []int{200, 200, 429}, kube.Statuses(t, 3, url, user("u1")...))
}
