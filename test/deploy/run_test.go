package deploy

import (
	"net/http"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"envoy-rls/internal/testenv"
	"envoy-rls/test/kube"
)

// command runs envoy-rls, as `kubectl exec` would.
func command(t *testing.T, args ...string) (output string, exitCode int) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Binary(t), args...)
	cmd.Env = []string{}
	text, err := cmd.CombinedOutput()
	require.NotNil(t, cmd.ProcessState, err)
	return string(text), cmd.ProcessState.ExitCode()
}

// passes reports whether the pod lets one call through.
func passes(t *testing.T, pod *kube.Pod, domain, descriptor string) bool {
	t.Helper()
	output, exitCode := command(t, "call", "--addr", pod.Addr(8081), domain, descriptor)
	require.Regexp(t, "OK|OVER_LIMIT", output)
	return exitCode == 0
}

func TestRulesFromValues(t *testing.T) {
	t.Parallel()
	const asSaved = "\ufeffdomain: saved\r\n# {{ not a template }}\r\ndescriptors:\r\n" +
		"  - {key: country, value: no, rate_limit: {requests_per_unit: 1, unit: year}}\r\n"
	m := render(t, "--set-file=rules.saved="+testenv.TempFile(t, "rules.yaml", asSaved), values(t, `
redis: {url: "redis://redis:6379"}
drainSeconds: 0
rules:
  large:
    domain: large
    descriptors:
      - {key: million, rate_limit: {requests_per_unit: 1000000, unit: year}}
      - {key: most, rate_limit: {requests_per_unit: 1000000000000, unit: year}}
      - {key: user, rate_limit: {requests_per_unit: 1, unit: year}}
`))
	files := only[*corev1.ConfigMap](t, m).Data
	assert.Equal(t, asSaved, files["saved.yaml"])
	assert.Contains(t, files["large.yaml"], "requests_per_unit: 1000000\n")
	assert.Contains(t, files["large.yaml"], "requests_per_unit: 1000000000000\n")

	redis := testenv.StartRedis(t)
	first, second := startPod(t, m, redis, nil), startPod(t, m, redis, nil)
	for domain, descriptor := range map[string]string{"large": "user=u1", "saved": "country=no"} {
		assert.True(t, passes(t, first, domain, descriptor))
		assert.False(t, passes(t, second, domain, descriptor), "replicas share their counters")
	}
	assert.Zero(t, first.Stop())
}

const ownRules = `
apiVersion: v1
kind: ConfigMap
metadata: {name: mine}
data:
  rules: |
    {domain: api, descriptors: [{key: user, rate_limit: {requests_per_unit: 1, unit: year}}]}
`

func TestOwnConfigMapAndSecrets(t *testing.T) {
	t.Parallel()
	secrets := map[string]string{
		"redis/url": "redis://:s3cret@redis:6379", "redis/password": "s3cret", "admin/token": "an-admin-token-of-some-length",
	}
	for name, redisValues := range map[string]string{
		"the URL in a Secret":      `{urlSecret: {name: redis}}`,
		"the password in a Secret": `{url: "redis://redis:6379", passwordSecret: {name: redis}}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := render(t, values(t, "{existingRulesConfigMap: mine, admin: {tokenSecret: {name: admin}}, redis: "+redisValues+"}"))
			pod := startPod(t, append(m, decode(t, ownRules)...), testenv.StartRedis(t, "--requirepass", "s3cret"), secrets)
			require.True(t, passes(t, pod, "api", "user=u1"))
			require.False(t, passes(t, pod, "api", "user=u1"))

			assert.Contains(t, containerOf(t, m).Args, "--admin-addr=:6070")
			output, exitCode := command(t, "reset", "--admin", pod.Addr(6070), "--admin-token", secrets["admin/token"], "api", "user=u1")
			assert.Zero(t, exitCode, output)
			assert.True(t, passes(t, pod, "api", "user=u1"))

			assert.Equal(t, http.StatusOK, testenv.Get(t, "http://"+pod.Addr(8080)+"/metrics").Status)
			assert.Equal(t, http.StatusNotFound, testenv.Get(t, "http://"+pod.Addr(8080)+"/json").Status)
			assert.NotContains(t, pod.Output(), "s3cret")
			assert.NotContains(t, pod.Output(), secrets["admin/token"])
		})
	}
}

func TestTablesFromValues(t *testing.T) {
	t.Parallel()
	m := render(t, "--set=redis.url=redis://redis:6379", "--set-file=rules.saas="+testenv.RepoPath(t, "examples/customers/rules.yaml"),
		"--set-file=tables.blocked="+testenv.TempFile(t, "blocked.csv", "\ufeffValue\r\n203.0.113.0/24\r\n"))
	pod := startPod(t, m, testenv.StartRedis(t), nil)
	assert.False(t, passes(t, pod, "saas", "remote_address=203.0.113.9"))
	assert.True(t, passes(t, pod, "saas", "remote_address=192.0.2.1"))
}
