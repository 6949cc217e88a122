package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/testenv"
)

func TestAnUnknownVariableIsLoggedWithoutItsValue(t *testing.T) {
	t.Parallel()
	log := testenv.StartServiceWith(t, testenv.ServiceOptions{
		Args: []string{"--config", testenv.RepoPath(t, "examples/rules")},
		Env:  []string{"REDIS_SHARD_SECRET=s3cret", "REDIS_SERVICE_HOST=10.0.0.1"},
	}).Output()
	assert.Contains(t, log, "REDIS_SHARD_SECRET has no effect")
	assert.NotContains(t, log, "s3cret")
	assert.NotContains(t, log, "REDIS_SERVICE_HOST")
}
