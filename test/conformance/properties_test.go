package conformance

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/limits"
)

func TestBackendsAgreeOnEveryField(t *testing.T) {
	newRedis := startRedis(t)
	outcomes := map[limits.Code]int{}
	for seed := range uint64(200) {
		s := newScenario(seed, 30)
		memory, redis := s.limiter(newMemory(t)), s.limiter(newRedis(t))
		var want, got limits.Verdict
		for i, step := range s.history {
			memory.Decide(&step.call, step.at, &want)
			redis.Decide(&step.call, step.at, &got)
			require.Equal(t, describe(&want), describe(&got), "seed %d, call %d", seed, i)
			for j := range want.Checks {
				require.Equal(t, want.Checks[j].Result, got.Checks[j].Result, "seed %d, call %d, check %d", seed, i, j)
			}
			outcomes[got.Code]++
		}
	}
	assert.Greater(t, outcomes[limits.Allowed], 1000)
	assert.Greater(t, outcomes[limits.Refused], 1000)
}

func TestRetryAfterIsNeitherEarlyNorMoreThanASecondLate(t *testing.T) {
	onBothBackends(t, func(t *testing.T, backend newBackend) {
		tried := 0
		for seed := range uint64(600) {
			calls := 1 + int(seed%10)
			s := newScenario(seed, calls)
			_, refusal := s.replay(newMemory(t), calls)
			if refusal.Code != limits.Refused {
				continue
			}
			last := s.history[calls-1]
			retry := func(after time.Duration) limits.Code {
				limiter, v := s.replay(backend(t), calls)
				limiter.Decide(&last.call, last.at.Add(after), v)
				return v.Code
			}
			if refusal.RetryAfter == 0 {
				require.Equal(t, limits.Refused, retry(limits.MaxPeriod), "seed %d: a wait would have helped", seed)
				continue
			}
			tried++
			require.Equal(t, limits.Allowed, retry(refusal.RetryAfter), "seed %d: early", seed)
			if refusal.RetryAfter > time.Second {
				require.Equal(t, limits.Refused, retry(refusal.RetryAfter-time.Second), "seed %d: late", seed)
			}
		}
		assert.Greater(t, tried, 50)
	})
}

// admitted returns when each of many randomly spaced calls that passed went on its way.
func admitted(t *testing.T, backend newBackend, l *limits.Limit) (times []time.Time) {
	l.Cost = 1
	s := scenario{rules: limits.NewRuleSet(&limits.Domain{Name: "d", Rules: []*limits.Rule{{Key: "k", Limits: []*limits.Limit{l}}}})}
	limiter, random := s.limiter(backend(t)), rand.New(rand.NewPCG(1, 2))
	call := limits.Call{Domain: "d", Descriptors: []limits.Descriptor{{Entries: []limits.Entry{{Key: "k"}}}}}
	var v limits.Verdict
	for at := start; at.Before(start.Add(30 * time.Second)); at = at.Add(time.Duration(random.ExpFloat64()*4e4) * time.Microsecond) {
		if limiter.Decide(&call, at, &v); v.Code == limits.Allowed {
			times = append(times, at.Add(v.Hold))
		}
	}
	require.Greater(t, len(times), 150)
	return times
}

func TestEachAlgorithmKeepsItsPromise(t *testing.T) {
	rate := limits.Rate{Amount: 7, Unit: limits.Second}
	onBothBackends(t, func(t *testing.T, backend newBackend) {
		times := admitted(t, backend, &limits.Limit{Algorithm: limits.SlidingLog, Rate: rate})
		for i := 7; i < len(times); i++ {
			require.GreaterOrEqual(t, times[i].Sub(times[i-7]), time.Second, "a log admits at most the limit in any span")
		}

		times = admitted(t, backend, &limits.Limit{Algorithm: limits.LeakyBucket, Rate: rate, MaxWait: time.Second})
		for i := 1; i < len(times); i++ {
			require.GreaterOrEqual(t, times[i].Sub(times[i-1]), time.Second/7-time.Microsecond, "slots are evenly spaced")
		}

		times = admitted(t, backend, &limits.Limit{Algorithm: limits.TokenBucket, Rate: rate, Burst: 3})
		for i := range times {
			for j := range i {
				require.LessOrEqual(t, float64(i-j+1), 3+7*times[i].Sub(times[j]).Seconds(), "a bucket admits its burst and its rate")
			}
		}
	})
}
