package faults

import (
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/loadgen"
	"envoy-rls/internal/testenv/redistest"
)

func outOfMemory(t *testing.T, s scale) string {
	server := redistest.Start(t)
	replicas := startMany(t, 2, server.URL, s.redisTimeout)
	call := func(n int) outcome { return replicas[n%2].call("open=a") }
	before := repeat(40, call)
	assert.Equal(t, tally{admitted: 40}, before)

	server.Do("config", "set", "maxmemory", 1)
	during := repeat(400, call)
	assert.Equal(t, tally{failureAdmitted: limit, failureRefused: 400 - limit}, during)

	server.Do("config", "set", "maxmemory", 0)
	after := repeat(400, call)
	assert.Equal(t, tally{admitted: limit - 40, refused: 400 - limit + 40}, after)
	return fmt.Sprintf("%d admitted by Redis before and after, %d by the local shares meanwhile",
		before[admitted]+after[admitted], during[failureAdmitted])
}

func flooded(t *testing.T, s scale) string {
	replicas := startMany(t, 2, redistest.Start(t).URL, s.redisTimeout)
	load := func(value string, keys int64, inFlight int, rate float64) loadgen.Result {
		result, err := loadgen.Run(t.Context(), loadgen.Config{
			Addrs: []string{replicas[0].GRPCAddr, replicas[1].GRPCAddr}, Connections: 2,
			InFlight: inFlight, Rate: rate, Timeout: envoyTimeout, Duration: s.outage,
			Request: loadgen.Request{Domain: domain, Keys: keys, Descriptors: []loadgen.Descriptor{{{Key: "open", Value: value}}}},
		})
		assert.NoError(t, err)
		return result
	}
	var (
		flood    loadgen.Result
		flooding sync.WaitGroup
	)
	flooding.Go(func() { flood = load(loadgen.KeyNumber, 1e9, 256, 0) })
	limited := load("limited", 1, 64, 500)
	flooding.Wait()

	passed := limited.Admitted + limited.FailureAdmitted
	assert.LessOrEqual(t, limited.Admitted, int64(limit))
	assert.LessOrEqual(t, limited.FailureAdmitted, int64(limit), "the two shares")
	return fmt.Sprintf("Beside %.0f calls/s, of which Redis was late for %.1f%%, a limited key got %d of %d calls admitted; %d missed their deadline",
		float64(flood.Calls())/flood.Elapsed.Seconds(), 100*float64(flood.FailureMode())/float64(flood.Calls()),
		passed, limited.Calls(), limited.Failed())
}

// A flood makes Redis late only on some machines. Here it is late for certain: it is silent, but not yet for its timeout.
func TestLateIsNotDown(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	r := start(t, server.URL, patient)
	server.Freeze()

	var passed int64
	r.Await("the local share to run out", func() bool {
		result, err := loadgen.Run(t.Context(), loadgen.Config{
			Addrs: []string{r.GRPCAddr}, Connections: 1, InFlight: 2 * limit, Calls: 2 * limit, Timeout: 50 * envoyTimeout,
			Request: loadgen.Request{Domain: domain, Descriptors: []loadgen.Descriptor{{{Key: "open", Value: "a"}}}},
		})
		require.NoError(t, err)
		passed += result.Admitted + result.FailureAdmitted
		return result.FailureRefused > 0
	})
	assert.LessOrEqual(t, passed, int64(limit))
	assert.Zero(t, r.metric(shardsDown))
}
