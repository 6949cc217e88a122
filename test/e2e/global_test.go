package e2e

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/testenv"
)

func TestTwoEnvoysAndTwoReplicasShareOneBucket(t *testing.T) {
	t.Parallel()
	options := shipped(t)
	options.Envoys, options.Replicas = 2, 2
	stack := testenv.StartStack(t, options)

	refusal := assertBurst(t, stack, 20, time.Minute/100, "x-user-id", "alice")
	assert.Regexp(t, `^100, .*100;w=60;name="per-user"`, refusal.Header.Get("X-RateLimit-Limit"))
	assert.Equal(t, 0, number(t, refusal, "X-RateLimit-Remaining"))
	assert.Positive(t, number(t, refusal, "X-RateLimit-Reset"))
	wait := number(t, refusal, "Retry-After")
	assert.Equal(t, 1, wait)
	assert.Equal(t, []int{ok, ok}, send(t, stack, 2, "/", "x-user-id", "bob"))

	time.Sleep(time.Duration(wait) * time.Second)
	assert.Equal(t, []int{ok}, send(t, stack, 1, "/", "x-user-id", "alice"))

	for _, replica := range stack.Replicas {
		assert.Contains(t, replica.Metrics(), `domain="api"`)
	}
}

func TestThreeReplicasAdmitExactlyTheLimit(t *testing.T) {
	t.Parallel()
	const calls, limit = 1000, 100
	// The periods are long enough that nothing comes back during the test. The
	// leaky bucket has a slot every 36 s, 100 of them within max_wait: one call
	// passes at once and 99 are still held when the test hangs up.
	stack := testenv.StartStack(t, testenv.StackOptions{Replicas: 3, Rules: ruleFile(t, `
domain: race
descriptors:
  - {key: token_bucket,    rate_limit: {algorithm: token_bucket,    requests_per_unit: 100, unit: year}}
  - {key: sliding_counter, rate_limit: {algorithm: sliding_counter, requests_per_unit: 100, unit: year}}
  - {key: sliding_log,     rate_limit: {algorithm: sliding_log,     requests_per_unit: 100, unit: year}}
  - {key: fixed_window,    rate_limit: {algorithm: fixed_window,    requests_per_unit: 100, unit: year}}
  - {key: leaky_bucket,    rate_limit: {algorithm: leaky_bucket,    requests_per_unit: 100, unit: hour, max_wait: 3565s}}
`)})
	clients := []client{dial(t, stack.Replicas[0]), dial(t, stack.Replicas[1]), dial(t, stack.Replicas[2])}

	for algorithm, held := range map[string]int64{
		"token_bucket": 0, "sliding_counter": 0, "sliding_log": 0, "fixed_window": 0, "leaky_bucket": limit - 1,
	} {
		t.Run(algorithm, func(t *testing.T) {
			ctx, hangUp := context.WithCancel(t.Context())
			var callers sync.WaitGroup
			var passed, refusals atomic.Int64
			for i := range calls {
				callers.Go(func() {
					response, err := clients[i%len(clients)].try(ctx, "race", algorithm+"=hot")
					switch {
					case err != nil:
						assert.Error(t, ctx.Err(), "a call failed: %v", err)
					case response.GetOverallCode() == rlsv3.RateLimitResponse_OK:
						passed.Add(1)
					default:
						refusals.Add(1)
					}
				})
			}
			testenv.Eventually(t, "the answers", func() bool { return passed.Load()+refusals.Load() >= calls-held })
			hangUp()
			callers.Wait()
			assert.Equal(t, limit-held, passed.Load())
			assert.EqualValues(t, calls-limit, refusals.Load())
		})
	}
}

func TestRefusedRequestsLeaveTheSharedBudgetAlone(t *testing.T) {
	t.Parallel()
	options := shipped(t)
	options.Envoys, options.Replicas = 2, 2
	options.Rules = ruleFile(t, `
domain: api
algorithm: token_bucket
descriptors:
  - {key: user,  rate_limit: {requests_per_unit: 4,  unit: day}}
  - {key: scope, rate_limit: {requests_per_unit: 30, unit: day}}
`)
	stack := testenv.StartStack(t, options)

	assert.Equal(t, map[int]int{ok: 4, refused: 46}, sendAtOnce(t, stack, 50, "/", "x-user-id", "noisy"))
	left, _ := drain(t, stack, "/")
	assert.Equal(t, 26, left)
}

func TestBurstsOnBothSidesOfAWindowEdge(t *testing.T) {
	t.Parallel()
	const limit = 10
	stack := testenv.StartStack(t, testenv.StackOptions{Rules: ruleFile(t, `
domain: edge
descriptors:
  - {key: sliding_counter, rate_limit: {algorithm: sliding_counter, requests_per_unit: 10, unit: second}}
  - {key: fixed_window,    rate_limit: {algorithm: fixed_window,    requests_per_unit: 10, unit: second}}
`)})
	c := dial(t, stack.Replicas[0])

	// Redis's clock is this machine's and cannot be set, so a try that misses
	// its schedule is repeated on a new counter.
	aroundAnEdge := func(key string) (passed int) {
		testenv.Eventually(t, "two bursts on schedule", func() bool {
			edge := time.Now().Add(1250 * time.Millisecond).Truncate(time.Second)
			descriptor := fmt.Sprint(key, "=", edge.Unix())
			time.Sleep(time.Until(edge.Add(-250 * time.Millisecond)))
			passed = c.admitted(limit, "edge", descriptor)
			onSchedule := time.Now().Before(edge)
			time.Sleep(time.Until(edge.Add(105 * time.Millisecond)))
			passed += c.admitted(limit, "edge", descriptor)
			return onSchedule && time.Since(edge) < 200*time.Millisecond
		})
		return passed
	}
	assert.Equal(t, 11, aroundAnEdge("sliding_counter"), "a tenth of the old window has left the view")
	assert.Equal(t, 20, aroundAnEdge("fixed_window"))
}
