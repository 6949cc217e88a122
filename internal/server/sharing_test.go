package server_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheLogPointsOutACounterSharedUnderTwoNames(t *testing.T) {
	s := start(t, rulesFlag(t, `
domain: shop
descriptors:
  - {key: customer, value: a, rate_limit: {name: large, requests_per_unit: 100, unit: hour, count_by: []}}
  - {key: customer, value: b, rate_limit: {name: small, requests_per_unit: 70, unit: hour, count_by: []}}
`))
	assert.Regexp(t, `"small" of customer=b .* and "large" of customer=a .* count_by: \[customer\]`, s.logText())
}
