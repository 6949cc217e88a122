package limits_test

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/limits"
)

// The largest rule file that docs/files.md promises to reload in the chart's memory leaves none to spare, and Go rounds a
// struct of these sizes up to the next 32 bytes. Whoever raises a bound runs the "large file" row of make faults.
func TestRulesAndLimitsStaySmall(t *testing.T) {
	assert.LessOrEqual(t, int(reflect.TypeFor[limits.Rule]().Size()), 320)
	assert.LessOrEqual(t, int(reflect.TypeFor[limits.Limit]().Size()), 288)
}
