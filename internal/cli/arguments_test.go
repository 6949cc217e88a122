package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestStrayArgumentsAreTakenOnlyInTheReferencesPlace(t *testing.T) {
	for _, c := range []struct{ name, variable, args, want string }{
		{"/bin/ratelimit", "", "-c -http --port 8080", "serve -- -c -http --port 8080"},
		{"envoy-rls", "", "/bin/ratelimit start --drain 0s --hide-values now", "serve --drain 0s --hide-values -- start now"},
		{"envoy-rls", "RUNTIME_ROOT", "/data/config.yaml", "serve -- /data/config.yaml"},
		{"envoy-rls", "CONFIG_TYPE", "--verbose=1", "serve -- --verbose=1"},
		{"/bin/ratelimit", "", "check rules", "check rules"},
		{"/bin/ratelimit", "", "--config=rules --redsi", "serve --config=rules --redsi"},
		{"/bin/ratelimit", "RLS_CONFIG", "--redsi", "serve --redsi"},
		{"envoy-rls", "RUNTIME_ROOT", "histroy", "histroy"},
		{"envoy-rls", "", "start", "start"},
	} {
		p := Process{Name: c.name, Args: strings.Fields(c.args), Getenv: func(name string) string { return map[string]string{c.variable: "x"}[name] }}
		assert.Equal(t, c.want, strings.Join(commandLine(newRoot(p), p), " "), c)
	}
}

func TestHealthSaysWhetherTheServiceIsReady(t *testing.T) {
	ready := serveRules(t, twoAYear)
	assert.Equal(t, outcome{exitSuccess, "OK\n", ""}, run(t, "health", "--addr", ready.httpAddr))
	ready.stop()
	assert.Equal(t, exitNegative, run(t, "health", "--addr", ready.httpAddr).code)

	empty := launch(t, "--config="+t.TempDir(), "FORCE_START_WITHOUT_INITIAL_CONFIG=true", "HEALTHY_WITH_AT_LEAST_ONE_CONFIG_LOADED=true")
	assert.Equal(t, outcome{exitNegative, "", "envoy-rls: not ready: the rules have no domain\n"}, run(t, "health", "--addr", empty.httpAddr))
}
