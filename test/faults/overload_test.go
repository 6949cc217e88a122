package faults

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/loadgen"
	"envoy-rls/internal/redisbackend/redisconn"
	"envoy-rls/internal/testenv/redistest"
)

func outOfMemory(t *testing.T, s scale) string {
	server := redistest.Start(t)
	replicas := startMany(t, 2, server.URL, s.redisTimeout)
	calls := func(count int, descriptors ...string) tally {
		return repeat(count, func(n int) outcome { return replicas[n%2].call(descriptors...) })
	}
	assert.Equal(t, tally{admitted: 50}, calls(50, "open=a"))

	server.Do("config", "set", "maxmemory", 1)
	known, fresh := calls(400, "open=a"), calls(400, "open=new")
	assert.Equal(t, tally{admitted: 50, refused: 350}, known)
	assert.Equal(t, tally{failureAdmitted: limit, failureRefused: 400 - limit}, fresh)
	assert.Equal(t, tally{admitted: places, refused: 20 - places}, calls(20, "places=a,rls.reserve=x"))
	replicas[0].command("reset", domain, "open=a")
	replicas[0].Await("the counter to go", func() bool { return len(server.Keys("rl1:*")) == 0 })

	server.Do("config", "set", "maxmemory", 0)
	awaitDelivery(replicas)
	assert.Equal(t, tally{refused: 400}, calls(400, "open=new"))
	return fmt.Sprintf("A client at 50 got %d more from Redis; a new one got %d from the shares, and none afterwards; caps held, and `reset` worked",
		known[admitted], fresh[failureAdmitted])
}

// flooded puts many keys in each call, so that it is Redis that falls behind and not the replicas.
func flooded(t *testing.T, s scale) string {
	const keysInACall = 20
	replicas := startMany(t, 2, redistest.Start(t).URL, s.redisTimeout)
	load := func(request loadgen.Request, rate float64) loadgen.Result {
		result, err := loadgen.Run(t.Context(), loadgen.Config{
			Addrs: []string{replicas[0].GRPCAddr, replicas[1].GRPCAddr}, Connections: 2, InFlight: 32,
			Request: request, Rate: rate, Timeout: envoyTimeout, Duration: s.outage,
		})
		assert.NoError(t, err)
		return result
	}
	distinct := loadgen.Request{Domain: domain, Keys: 1e9}
	for i := range keysInACall {
		distinct.Descriptors = append(distinct.Descriptors, loadgen.Descriptor{{Key: "open", Value: fmt.Sprint(i, "-", loadgen.KeyNumber)}})
	}
	var (
		flood    loadgen.Result
		flooding sync.WaitGroup
	)
	flooding.Go(func() { flood = load(distinct, 0) })
	limited := load(oneKey("open", "limited"), 500)
	flooding.Wait()

	assert.LessOrEqual(t, limited.Admitted, int64(limit))
	assert.LessOrEqual(t, limited.FailureAdmitted, int64(limit), "the two shares")
	return fmt.Sprintf("Beside %.0f new keys/s, a limited key made %d calls: %d admitted by Redis, %d by the local shares, "+
		"%d refused, and %d not answered in time", keysInACall*float64(flood.Calls())/flood.Elapsed.Seconds(),
		limited.Calls(), limited.Admitted, limited.FailureAdmitted, limited.Refused+limited.FailureRefused, limited.Failed())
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
			Request: oneKey("open", "a"),
		})
		require.NoError(t, err)
		passed += result.Admitted + result.FailureAdmitted
		return result.FailureRefused > 0
	})
	assert.LessOrEqual(t, passed, int64(limit))
	assert.Zero(t, r.metric(shardsDown))
}

// paused stops the service as a CPU quota or a busy host does. Replies wait in its sockets meanwhile.
func paused(t *testing.T, s scale) string {
	relay := redistest.StartRelay(t, redistest.Start(t).Addr)
	relay.Delay(time.Millisecond)
	r := start(t, relay.Addr, redisconn.DefaultTimeout)
	load := startTraffic(t, func() outcome { return r.call("open=a") })
	pause := func(length time.Duration) {
		load.flow()
		r.Freeze()
		time.Sleep(length)
		r.Thaw()
	}
	for range s.outage / time.Second {
		pause(300 * time.Millisecond)
		time.Sleep(700 * time.Millisecond)
	}
	pause(2 * redisconn.DefaultDownAfter)
	r.Await("more calls than Redis and the share allow", func() bool { return load.count() > 4*limit })
	load.flow()
	seen := load.stop()

	assert.LessOrEqual(t, seen[admitted], limit)
	assert.LessOrEqual(t, seen[failureAdmitted], limit, "the share")
	assert.NotContains(t, r.Output(), "Redis is down")
	return fmt.Sprintf("Of %d calls, %d admitted by Redis and %d by the local share; Redis logged as down %d times",
		load.count(), seen[admitted], seen[failureAdmitted], strings.Count(r.Output(), "Redis is down"))
}
