package dropin

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/testenv"
	"envoy-rls/test/kube"
)

// contourEnv is the environment in Contour's examples/ratelimit.
var contourEnv = []string{
	"USE_STATSD=false",
	"LOG_LEVEL=debug",
	"REDIS_SOCKET_TYPE=tcp",
	"REDIS_URL=localhost:6379",
	"RUNTIME_ROOT=/data",
	"RUNTIME_SUBDIRECTORY=ratelimit",
	"RUNTIME_WATCH_ROOT=false",
	"RUNTIME_IGNOREDOTFILES=true",
}

func TestContour(t *testing.T) {
	t.Parallel()
	pod := kube.NewPod(t, "localhost:6379", testenv.StartRedis(t).Addr)
	pod.Mount(rulesPath, map[string]string{"ratelimit-config.yaml": `
domain: contour
descriptors:
  - {key: generic_key, value: foo, rate_limit: {unit: year, requests_per_unit: 10}}
  - {key: remote_address, rate_limit: {unit: year, requests_per_unit: 3}}
`})
	start(pod, contourEnv...)

	const cluster = "extension/projectcontour/ratelimit"
	envoy := kube.StartProxy(t, kube.Proxy{
		Cluster:    cluster,
		Filter:     filter("contour", cluster),
		RateLimits: `[{actions: [{generic_key: {descriptor_value: foo}}]}, {actions: [{remote_address: {}}]}]`,
	}, pod)
	assert.Equal(t, []int{200, 200, 200, 429}, kube.Statuses(t, 4, envoy.URL))
}
