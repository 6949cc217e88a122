package dropin

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"envoy-rls/internal/testenv"
	"envoy-rls/test/kube"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(pod *kube.Pod, env ...string) { pod.Start([]string{"/bin/ratelimit"}, onLoopback(pod, env)) }

// onLoopback adds variables that move the three ports to loopback, and lengthen the wait for Redis so that a stall of
// a busy machine is not taken for an outage.
func onLoopback(pod *kube.Pod, env []string) []string {
	return slices.Concat([]string{
		"HOST=127.0.0.1", "PORT=" + pod.Port(8080),
		"GRPC_HOST=127.0.0.1", "GRPC_PORT=" + pod.Port(8081),
		"DEBUG_HOST=127.0.0.1", "DEBUG_PORT=" + pod.Port(6070),
		"RLS_REDIS_TIMEOUT=20s",
	}, env)
}

// awaitLimit waits until Envoy reports a limit for a request, which is how a test knows which rules are in force.
func awaitLimit(t *testing.T, want, url string, headers ...string) {
	t.Helper()
	testenv.Eventually(t, "the limit "+want, func() bool {
		response := testenv.Get(t, url, headers...)
		limit, _, _ := strings.Cut(response.Header.Get("X-RateLimit-Limit"), ",")
		return response.Status != http.StatusInternalServerError && limit == want
	})
}

// filter returns a rate limit filter that fails closed, so that a 200 shows that the service has answered.
func filter(domain, cluster string) string {
	return `{name: envoy.filters.http.ratelimit, typed_config: {
		"@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit,
		domain: "` + domain + `", failure_mode_deny: true, timeout: 30s, enable_x_ratelimit_headers: DRAFT_VERSION_03,
		rate_limit_service: {transport_api_version: V3, grpc_service: {envoy_grpc: {cluster_name: "` + cluster + `"}}}}}`
}
