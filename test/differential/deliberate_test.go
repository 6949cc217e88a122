//go:build differential

package differential

import (
	"fmt"
	"testing"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const deliberateRules = `
domain: shop
descriptors:
  - {key: user, rate_limit: {requests_per_unit: 10, unit: day}}
  - {key: user_id, rate_limit: {requests_per_unit: 10, unit: day}}
  - {key: role, value: admin, rate_limit: {requests_per_unit: 5, unit: day}}
  - {key: "team*", rate_limit: {requests_per_unit: 5, unit: day}}
---
domain: second
descriptors:
  - {key: user, rate_limit: {requests_per_unit: 5, unit: day}}
`

// The random calls stay clear of these differences, after which the two programs' counters no longer agree. Each
// case gives what both must say to its last call.
func TestDeliberateDifferences(t *testing.T) {
	call := func(key, value string, change func(*request, *descriptor)) *request {
		d := &descriptor{Entries: []*entry{{Key: key, Value: value}}}
		r := &request{Domain: domain, Descriptors: []*descriptor{d}}
		if change != nil {
			change(r, d)
		}
		return r
	}
	cases := []struct {
		name         string
		calls        []*request
		theirs, ours string
	}{
		{"a refund is honoured", []*request{
			call("user", "a", func(r *request, _ *descriptor) { r.HitsAddend = 6 }),
			call("user", "a", func(_ *request, d *descriptor) { d.HitsAddend, d.IsNegativeHits = wrapperspb.UInt64(2), true }),
		}, "2 left of 10 in 1 DAY", "6 left of 10 in 1 DAY"},
		{"unit_multiplier is honoured", []*request{call("user", "a", func(_ *request, d *descriptor) {
			d.Limit = &commonv3.RateLimitDescriptor_RateLimitOverride{
				RequestsPerUnit: 7, Unit: typev3.RateLimitUnit_HOUR, UnitMultiplier: wrapperspb.UInt32(3),
			}
		})}, "6 left of 7 in 1 HOUR", "6 left of 7 in 3 HOUR"},
		{"keys and values are compared separately", []*request{call("role_admin", "a", nil)}, "4 left of 5 in 1 DAY", "no limit"},
		{"descriptors cannot collide", []*request{
			call("user", "id_7", nil), call("user_id", "7", nil),
		}, "8 left of 10 in 1 DAY", "9 left of 10 in 1 DAY"},
		{"a star is special only in values", []*request{call("teams", "a", nil)}, "4 left of 5 in 1 DAY", "no limit"},
		{"every YAML document is read", []*request{
			call("user", "a", func(r *request, _ *descriptor) { r.Domain = "second" }),
		}, "no limit", "4 left of 5 in 1 DAY"},
	}

	p := startPair(t, startStores(t), deliberateRules, nil)
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			last := p.replay(c.calls)[len(c.calls)-1]
			require.NoError(t, last.theirErr)
			require.NoError(t, last.ourErr)
			assert.Equal(t, c.theirs, summary(last.theirs.GetStatuses()[0]), "the reference")
			assert.Equal(t, c.ours, summary(last.ours.GetStatuses()[0]), "envoy-rls")
		})
	}
}

func summary(s *status) string {
	l := s.GetCurrentLimit()
	if l == nil {
		return "no limit"
	}
	return fmt.Sprintf("%d left of %d in %d %s",
		s.GetLimitRemaining(), l.GetRequestsPerUnit(), max(l.GetUnitMultiplier().GetValue(), 1), l.GetUnit())
}
