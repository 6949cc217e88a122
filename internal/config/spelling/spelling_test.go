package spelling_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/config/spelling"
)

func TestClosest(t *testing.T) {
	choices := []string{"key", "value", "values", "unit", "requests_per_unit"}
	for word, want := range map[string]string{
		"vaule": "value", "valuess": "values", "KEY": "key", "unti": "unit", "request-per-units": "requests_per_unit",
		"": "", "k": "", "day": "", "colour": "",
	} {
		got, ok := spelling.Closest(word, choices)
		assert.Equal(t, want, got, word)
		assert.Equal(t, want != "", ok, word)
	}
}

func TestHint(t *testing.T) {
	assert.Equal(t, `did you mean "open"?`, spelling.Hint("opne", []string{"open", "closed"}))
	assert.Equal(t, "expected one of open, closed", spelling.Hint("deny", []string{"open", "closed"}))
}
