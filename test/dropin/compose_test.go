package dropin

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/testenv"
	"envoy-rls/test/kube"
)

// Compose files for envoyproxy/ratelimit say "command: /bin/ratelimit", which Docker adds to the image's entry point.
func TestCompose(t *testing.T) {
	t.Parallel()
	pod := kube.NewPod(t, "redis:6379", testenv.StartRedis(t).Addr)
	pod.Mount(rulesPath, map[string]string{"config.yaml": istioRules})
	pod.Start([]string{"/bin/envoy-rls", "/bin/ratelimit", "--port=s3cret", "-http", "start"}, onLoopback(pod, istioEnv))
	assert.Contains(t, testenv.Get(t, "http://"+pod.Addr(6070)+"/rlconfig").Body, "ratelimit.PATH_/productpage")
	assert.Contains(t, pod.Output(), "Unknown arguments have no effect, as with envoyproxy/ratelimit: --port ... ...")
}
