package rls

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestUnitHeadersGiveEachPeriodsTightestLimit(t *testing.T) {
	s := newFixture(t, `
descriptors:
  - {key: a, rate_limit: {requests_per_unit: 9, unit: minute}}
  - key: b
    rate_limits:
      - {name: minute, requests_per_unit: 5, unit: minute}
      - {name: quarter, requests_per_unit: 20, unit: minute, unit_multiplier: 15}
  - {key: free, rate_limit: {unlimited: true}}
`)
	s.UnitHeaders = true
	assert.Empty(t, headersOf(s.call("free=1", "unmatched=1")))
	assert.Equal(t, []string{
		"RateLimit-Limit-Minutes: 5", "RateLimit-Remaining-Minutes: 4", "RateLimit-Limit-15Minutes: 20", "RateLimit-Remaining-15Minutes: 19",
	}, headersOf(s.call("a=1", "b=1")))
}
