package faults

import (
	"fmt"
	"strings"
	"testing"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
)

func overrideWithoutUnit(t *testing.T, _ scale) string {
	r := start(t, redistest.Start(t).URL, patient)
	call := request("user=a")
	call.Descriptors[0].Limit = &commonv3.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: 1}
	seen := repeat(3*userLimit, func(int) outcome { return outcomeOf(r.send(call)) })
	assert.Equal(t, tally{admitted: userLimit, refused: 2 * userLimit}, seen)
	return fmt.Sprintf("The rule's own limit of %d applies: %d admitted, %d refused", userLimit, seen[admitted], seen[refused])
}

// distinctInputs fills all that grows with what clients send: metrics by value, the most refused keys and, once Redis
// is gone, the local shares.
func distinctInputs(t *testing.T, s scale) string {
	server := redistest.Start(t)
	r := start(t, server.URL, patient, "USE_PROMETHEUS=true", "PROMETHEUS_ADDR="+testenv.FreeAddr(t), "RLS_FAILURE_MODE=local")
	const steps = 20
	size := s.distinct / steps
	for step := range steps {
		want := tally{admitted: size / 2, refused: size / 2}
		if step >= steps/2 {
			server.Kill()
			want = tally{failureAdmitted: size / 2, failureRefused: size / 2}
		}
		assert.Equal(t, want, repeat(size, func(n int) outcome {
			n += step * size
			call := request(fmt.Sprint("user=distinct", n), fmt.Sprint("override=distinct", n))
			call.HitsAddend = uint32(1 + n%2*userLimit) // Every other call is refused.
			call.Descriptors[1].Limit = &commonv3.RateLimitDescriptor_RateLimitOverride{
				RequestsPerUnit: uint32(limit + n), Unit: typev3.RateLimitUnit_MINUTE,
			}
			return outcomeOf(r.send(call))
		}))
		assert.Equal(t, tally{admitted: size}, repeat(size, func(n int) outcome {
			call := request("user=a")
			call.Domain = fmt.Sprint("distinct", step*size+n)
			return outcomeOf(r.send(call))
		}))
	}
	assert.Zero(t, strings.Count(r.Metrics(), "distinct"), "series named after what clients sent")
	return fmt.Sprintf("Every call answered; peak memory %.0f MiB", r.peakMiB())
}
