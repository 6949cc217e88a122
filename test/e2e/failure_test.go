package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/testenv"
)

func TestFailureModesDecideWhileRedisIsDead(t *testing.T) {
	t.Parallel()
	for deny, withoutService := range map[string]int{"false": ok, "true": http.StatusInternalServerError} {
		t.Run("failure_mode_deny="+deny, func(t *testing.T) {
			options := shipped(t)
			options.EnvoyConfig = testenv.Replace(t, options.EnvoyConfig, "failure_mode_deny: false", "failure_mode_deny: "+deny)
			stack := testenv.StartStack(t, options)
			assert.Equal(t, []int{ok}, send(t, stack, 1, "/login"))

			stack.Redis.Kill()
			assert.Equal(t, map[int]int{ok: 30}, sendAtOnce(t, stack, 30, "/", "x-user-id", "alice"), "open, past alice's burst")
			login := testenv.Get(t, stack.URL(0)+"/login")
			assert.Equal(t, refused, login.Status, "closed, with logins left")
			assert.Equal(t, 1, number(t, login, "Retry-After"))
			stack.Envoys[0].AwaitOutput(`"reason":"backend_failure"`)

			stack.Replicas[0].Kill()
			assert.Equal(t, []int{withoutService}, send(t, stack, 1, "/login"), "only now does Envoy's setting decide")
		})
	}
}

func TestStartsWithoutRedisAndCountsOnceItIsThere(t *testing.T) {
	t.Parallel()
	stack := testenv.StartStack(t, testenv.StackOptions{Rules: testenv.RepoPath(t, "examples/rules")})
	stack.Redis.Kill()
	stack.Replicas[0].Restart() // Returns once /healthcheck answers 200.
	c := dial(t, stack.Replicas[0])
	assert.Equal(t, 30, c.admitted(30, "api", "user=alice"))
	assert.Equal(t, 0, c.admitted(3, "login", "remote_address=192.0.2.1"))

	stack.Redis.Restart()
	testenv.Eventually(t, "a login to pass", func() bool { return c.admitted(1, "login", "remote_address=192.0.2.2") == 1 })
	assert.Equal(t, 5, c.admitted(8, "login", "remote_address=192.0.2.1"), "calls made without Redis are not charged later")
}
