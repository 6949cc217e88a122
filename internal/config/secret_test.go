package config_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/config"
	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/diff"
	"envoy-rls/internal/testenv"
)

const keyedRules = `
domain: api
descriptors:
  - {key: api_key, value: sk-live-0123456789abcdef, rate_limit: {requests_per_unit: 1, unit: day}}
  - {key: api_key, values: [anonymous, sk-test-and-so-on-*], rate_limit: {requests_per_unit: 1, unit: day}}
  - {key: session, secret: false}
  - {key: user, secret: true}
  - {key: plan, descriptors: [{key: user, value: sk-live-0123456789abcdef, rate_limit: {requests_per_unit: 1, unit: day}}]}
  - {key: rule-0-match-0}
`

func TestWhichKeysAreSecret(t *testing.T) {
	d := configtest.Rules(t, "rules.yaml", keyedRules).Domain("api")
	for key, want := range map[string]bool{"api_key": true, "user": true, "cookie": true, "session": false, "plan": false, "rule-0-match-0": false} {
		assert.Equal(t, want, d.Secret(key), key)
	}
	assert.True(t, d.Hides(limits.Entry{Key: "path", Value: "/a?api_key=k"}))
	assert.False(t, d.Hides(limits.Entry{Key: "session", Value: "/a?api_key=k"}))

	overlay := testenv.TempFile(t, "overlay.yaml", `overlay: [{domain: "*", secret: {"rule-*": true, api_key: false}}]`)
	result := config.Load(testenv.TempFile(t, "rules.yaml", keyedRules), config.Options{Overlay: overlay})
	require.Empty(t, result.Problems.Errors())
	assert.True(t, result.Rules.Domain("api").Secret("rule-0-match-0"))
	assert.False(t, result.Rules.Domain("api").Secret("api_key"))
}

func TestASecretThatARuleNamesIsNotShown(t *testing.T) {
	rules := configtest.Rules(t, "rules.yaml", keyedRules)
	edited := configtest.Rules(t, "rules.yaml", testenv.Replace(t, keyedRules, "[anonymous,", "[sk-live-fedcba9876543210,"))
	shown := config.Dump(rules) + fmt.Sprintf("%#v", diff.Between(rules, edited, 10))
	for _, l := range rules.Limits {
		shown += l.Label()
	}
	assert.NotContains(t, shown, "sk-live")
	for _, want := range []string{"api_key=...cdef:", "plan,user=...cdef:", "anonymous|sk-test-and-so-on-*", "...3210:"} {
		assert.Contains(t, shown, want)
	}
}
