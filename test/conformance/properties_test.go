package conformance

import (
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

func TestEachAlgorithmKeepsItsPromise(t *testing.T) {
	rate := limits.Rate{Amount: 7, Unit: limits.Second}
	onBothBackends(t, func(t *testing.T, backend newBackend) {
		admitted := func(l *limits.Limit) []time.Duration {
			passed, _ := send(backend(t), l, poisson(1, 25, 0, 30*time.Second))
			require.Greater(t, len(passed), 150)
			return passed
		}
		times := admitted(&limits.Limit{Algorithm: limits.SlidingLog, Rate: rate})
		for i := 7; i < len(times); i++ {
			require.GreaterOrEqual(t, times[i]-times[i-7], time.Second, "a log admits at most the limit in any span")
		}

		times = admitted(&limits.Limit{Algorithm: limits.LeakyBucket, Rate: rate, MaxWait: time.Second})
		for i := 1; i < len(times); i++ {
			require.GreaterOrEqual(t, times[i]-times[i-1], time.Second/7-time.Microsecond, "slots are evenly spaced")
		}

		times = admitted(&limits.Limit{Algorithm: limits.TokenBucket, Rate: rate, Burst: 3})
		for i := range times {
			for j := range i {
				require.LessOrEqual(t, float64(i-j+1), 3+7*(times[i]-times[j]).Seconds(), "a bucket admits its burst and its rate")
			}
		}
	})
}
