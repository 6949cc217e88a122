// Package configtest gives other packages' tests rules from YAML text.
package configtest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"envoy-rls/internal/config"
	"envoy-rls/internal/limits"
)

// Rules reads text as the rule file of that name, and fails the test if it has an error.
func Rules(tb testing.TB, name, text string) *limits.RuleSet {
	tb.Helper()
	result := config.Parse([]config.File{{Name: name, Data: []byte(text)}}, config.Options{})
	require.NoError(tb, result.Err())
	return result.Rules
}
