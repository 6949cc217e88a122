package explain

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/limits"
)

func TestSmoke(t *testing.T) {
	rules := limits.NewRuleSet(&limits.Domain{Name: "d", Rules: []*limits.Rule{{Key: "user", Limits: []*limits.Limit{{Rate: limits.Rate{Amount: 1, Unit: limits.Second}, Cost: 1}}}}})
	got := Call(rules, "d", []limits.Entry{{Key: "user", Value: "u1"}}, []limits.Entry{{Key: "User", Value: "u1"}})
	_, err := json.Marshal(got)
	require.NoError(t, err)
	assert.Equal(t, "1 per second", got.Descriptors[0].Limits[0].Rate)
	assert.Equal(t, LetterCase, got.Descriptors[1].Hints[0].Kind)
}
