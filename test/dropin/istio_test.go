package dropin

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
	"envoy-rls/test/kube"
)

// istioEnv is the environment in Istio's samples/ratelimit, and what the kubelet adds for the sample's two Services.
var istioEnv = []string{
	"LOG_LEVEL=debug",
	"REDIS_SOCKET_TYPE=tcp",
	"REDIS_URL=redis:6379",
	"USE_STATSD=false",
	"RUNTIME_ROOT=/data",
	"RUNTIME_SUBDIRECTORY=ratelimit",
	"RUNTIME_WATCH_ROOT=false",
	"RUNTIME_IGNOREDOTFILES=true",
	// The sample has "::". This is loopback, also written as IPv6.
	"HOST=::ffff:127.0.0.1",
	"GRPC_HOST=::ffff:127.0.0.1",

	"REDIS_PORT=tcp://127.0.0.1:6379", "REDIS_SERVICE_HOST=127.0.0.1", "REDIS_SERVICE_PORT=6379",
	"RATELIMIT_PORT=tcp://127.0.0.1:8080", "RATELIMIT_SERVICE_HOST=127.0.0.1", "RATELIMIT_SERVICE_PORT=8080",
}

const rulesPath = "/data/ratelimit/config"

// Periods are a year where the samples have a minute, so that a test is unlikely to meet the end of a window.
const istioRules = `
domain: ratelimit
descriptors:
  - key: PATH
    value: "/productpage"
    rate_limit:
      unit: year
      requests_per_unit: 2
  - key: PATH
    rate_limit:
      unit: year
      requests_per_unit: 100
`

func startIstio(t *testing.T, redisAddr string, env ...string) (*kube.Pod, *testenv.Envoy) {
	t.Helper()
	pod := kube.NewPod(t, "redis:6379", redisAddr)
	pod.Mount(rulesPath, map[string]string{"config.yaml": istioRules})
	start(pod, append(env, istioEnv...)...)

	const cluster = "outbound|8081||ratelimit.default.svc.cluster.local"
	return pod, kube.StartProxy(t, kube.Proxy{
		Cluster:    cluster,
		Filter:     filter("ratelimit", cluster),
		RateLimits: `[{actions: [{request_headers: {header_name: ":path", descriptor_key: PATH}}]}]`,
	}, pod)
}

func TestIstio(t *testing.T) {
	t.Parallel()
	pod, envoy := startIstio(t, testenv.StartRedis(t).Addr)
	product, other := envoy.URL+"/productpage", envoy.URL+"/other"

	assert.Equal(t, "OK", testenv.Get(t, "http://"+pod.Addr(8080)+"/healthcheck").Body)
	assert.Contains(t, testenv.Get(t, "http://"+pod.Addr(6070)+"/rlconfig").Body, "ratelimit.PATH_/productpage")
	assert.Equal(t, []int{200, 200, 429}, kube.Statuses(t, 3, product))
	assert.Equal(t, []int{200, 200, 200}, kube.Statuses(t, 3, other))

	t.Log("An edit of the ConfigMap, which also renames its key, takes effect and keeps usage.")
	raised := strings.NewReplacer("unit: 2\n", "unit: 4\n", "unit: 100\n", "unit: 200\n").Replace(istioRules)
	pod.Mount(rulesPath, map[string]string{"renamed.yaml": raised})
	awaitLimit(t, "200", other)
	assert.Equal(t, []int{200, 429}, kube.Statuses(t, 2, product))

	t.Log("A broken edit is reported, and the rules stay.")
	pod.Mount(rulesPath, map[string]string{"renamed.yaml": testenv.Replace(t, istioRules, "year", "fortnight")})
	pod.AwaitOutput("fortnight")
	awaitLimit(t, "200", other)
}

// The sample starts both in no particular order.
func TestIstioStartsBeforeRedis(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t)
	redis.Kill()
	_, envoy := startIstio(t, redis.Addr)
	assert.Equal(t, http.StatusInternalServerError, testenv.Get(t, envoy.URL).Status, "Envoy's failure_mode_deny decides")

	redis.Restart()
	awaitLimit(t, "100", envoy.URL+"/other")
	assert.Equal(t, []int{200, 200, 429}, kube.Statuses(t, 3, envoy.URL+"/productpage"))
}

func TestIstioAdoptsCounters(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string][]int{"": {200, 429}, "true": {200, 429}, "false": {200, 200}} {
		redis, year := redistest.Start(t), int64(limits.Year.Length().Seconds())
		redis.Do("set", fmt.Sprint("edge:ratelimit_PATH_/productpage_", time.Now().Unix()/year*year), 1)
		_, envoy := startIstio(t, redis.Addr, "CACHE_KEY_PREFIX=edge:", "RLS_ADOPT_COUNTERS="+setting)
		assert.Equal(t, want, kube.Statuses(t, 2, envoy.URL+"/productpage"))
	}
}
