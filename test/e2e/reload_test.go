package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
	"envoy-rls/test/kube"
)

func perDay(amount int) string {
	return fmt.Sprintf(`domain: shop
descriptors:
  - key: user
    rate_limit: {algorithm: token_bucket, requests_per_unit: %d, unit: day}
`, amount)
}

const brokenOnLine3 = "domain: shop\ndescriptors:\n  - kye: user\n"

func write(t *testing.T, path, text string) {
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func awaitAmount(c client, amount uint32) {
	c.t.Helper()
	testenv.Eventually(c.t, fmt.Sprint("a limit of ", amount), func() bool {
		return c.call("shop", "user=probe").GetStatuses()[0].GetCurrentLimit().GetRequestsPerUnit() == amount
	})
}

func TestNewRulesTakeEffectAndKeepUsage(t *testing.T) {
	t.Parallel()
	edit := func(t *testing.T, dir, rules string) { write(t, filepath.Join(dir, "rules.yaml"), rules) }
	project := func(t *testing.T, dir, rules string) { kube.Project(t, dir, map[string]string{"rules.yaml": rules}) }
	for name, tc := range map[string]struct {
		publish func(t *testing.T, dir, rules string)
		hangUp  bool
	}{
		"edited file":         {publish: edit},
		"ConfigMap link swap": {publish: project},
		"SIGHUP":              {publish: edit, hangUp: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			tc.publish(t, dir, perDay(3))
			replica := testenv.StartStack(t, testenv.StackOptions{Rules: dir}).Replicas[0]
			c := dial(t, replica)
			assert.Equal(t, 3, c.admitted(6, "shop", "user=alice"))

			tc.publish(t, dir, perDay(5))
			if tc.hangUp {
				replica.Signal(syscall.SIGHUP)
			}
			awaitAmount(c, 5)
			assert.Equal(t, 2, c.admitted(6, "shop", "user=alice"))
			assert.Zero(t, replica.Stop())
		})
	}
}

func TestBrokenFileKeepsTheLastGoodRules(t *testing.T) {
	t.Parallel()
	path := ruleFile(t, perDay(3))
	replica := testenv.StartService(t, "--config", path)
	c := dial(t, replica)
	failing := regexp.MustCompile(`(?m)^envoy_rls_config_last_load_failed 1$`)
	assert.NotRegexp(t, failing, replica.Metrics())

	write(t, path, brokenOnLine3)
	replica.AwaitOutput("rules.yaml:3")
	testenv.Eventually(t, "the failed reload in /metrics", func() bool { return failing.MatchString(replica.Metrics()) })
	assert.Equal(t, 3, c.admitted(6, "shop", "user=alice"))

	write(t, path, perDay(5))
	awaitAmount(c, 5)
	testenv.Eventually(t, "the good reload in /metrics", func() bool { return !failing.MatchString(replica.Metrics()) })
}

func TestBrokenFileStopsTheStart(t *testing.T) {
	t.Parallel()
	cmd := exec.Command(testenv.Binary(t), "serve", "--config", ruleFile(t, brokenOnLine3),
		"--grpc-addr", testenv.FreeAddr(t), "--http-addr", testenv.FreeAddr(t), "--admin-addr", testenv.FreeAddr(t))
	process := testenv.StartCmd(t, cmd)
	assert.Equal(t, 1, process.Wait())
	assert.Regexp(t, `rules.yaml:3.*kye.*key`, process.Output())
}
