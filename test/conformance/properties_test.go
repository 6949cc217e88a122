package conformance

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/test/stores"
)

// The Redis backend works its answers out in Go, from the states that the script found. So after each call this also reads
// the counters back, which shows what the script itself decided.
func TestBackendsAgreeOnEveryAnswerAndEveryCounter(t *testing.T) {
	stores.EachRedis(t, func(t *testing.T, newRedis stores.New) {
		codes := map[engine.Code]int{}
		for seed := range uint64(100) {
			s := newScenario(seed, 30)
			// A charge that is undone leaves its time behind. A step back would show that, and so would for how long the
			// leases that ran out are remembered.
			undoes := strings.HasSuffix(t.Name(), "Cluster")
			if undoes {
				slices.SortStableFunc(s.history, func(a, b step) int { return a.at.Compare(b.at) })
			}
			answers := func(v *engine.Verdict, inspected bool) (all []engine.Outcome) {
				for _, o := range v.Outcomes {
					o.RefusalWrites = false // It is only the coordinator's business.
					if !inspected {         // A remembered refusal does not have them, and only inspect shows them.
						o.Offences, o.Expired = 0, 0
					}
					if undoes {
						o.Expired, o.NewlyExpired = 0, 0
					}
					all = append(all, o)
				}
				return all
			}
			memory, redis := s.engine(stores.Memory()), s.engine(newRedis())
			for i, step := range s.history {
				want, got := memory.Decide(&step.call, step.at), redis.Decide(&step.call, step.at)
				require.Equal(t, describe(want), describe(got), "seed %d, call %d", seed, i)
				require.Equal(t, answers(want, false), answers(got, false), "seed %d, call %d", seed, i)
				codes[got.Code]++

				want, _ = memory.Inspect(&step.call, step.at)
				got, err := redis.Inspect(&step.call, step.at)
				require.NoError(t, err)
				require.Equal(t, answers(want, true), answers(got, true), "seed %d, after call %d", seed, i)
			}
		}
		assert.Greater(t, codes[engine.Allowed], 1000)
		assert.Greater(t, codes[engine.Refused], 1000)
	})
}

func TestRetryAfterIsNeitherEarlyNorMoreThanASecondLate(t *testing.T) {
	stores.Each(t, func(t *testing.T, backend stores.New) {
		tried := 0
		for seed := range uint64(1000) {
			calls := 1 + int(seed%10)
			s := newScenario(seed, calls)
			_, refusal := s.replay(stores.Memory(), calls)
			// Nobody knows when a request in flight will end, so that Retry-After is only a guess.
			awaitsPlace := func(o engine.Outcome) bool {
				return o.Wait > 0 && (o.Limit.Algorithm.Traits().Places || o.Open > 0 && o.Limit.Cooldown > 0)
			}
			if refusal.Code != engine.Refused || slices.ContainsFunc(refusal.Outcomes, awaitsPlace) {
				continue
			}
			last := s.history[calls-1]
			retry := func(after time.Duration) engine.Code {
				core, _ := s.replay(backend(), calls)
				return core.Decide(&last.call, last.at.Add(after)).Code
			}
			if refusal.RetryAfter == 0 {
				require.Equal(t, engine.Refused, retry(limits.MaxPeriod), "seed %d: a wait would have helped", seed)
				continue
			}
			tried++
			require.Equal(t, engine.Allowed, retry(refusal.RetryAfter), "seed %d: early", seed)
			if refusal.RetryAfter > time.Second {
				require.Equal(t, engine.Refused, retry(refusal.RetryAfter-time.Second), "seed %d: late", seed)
			}
		}
		assert.Greater(t, tried, 50)
	})
}

func TestEachAlgorithmKeepsItsPromise(t *testing.T) {
	rate := limits.Rate{Amount: 7, Unit: limits.Second}
	stores.Each(t, func(t *testing.T, backend stores.New) {
		admitted := func(l *limits.Limit) []time.Duration {
			passed, _ := send(backend(), l, poisson(1, 25, 0, 30*time.Second))
			require.Greater(t, len(passed), 150)
			return passed
		}
		times := admitted(&limits.Limit{Algorithm: algo.SlidingLog, Rate: rate})
		for i := 7; i < len(times); i++ {
			require.GreaterOrEqual(t, times[i]-times[i-7], time.Second, "a log admits at most the limit in any span")
		}

		times = admitted(&limits.Limit{Algorithm: algo.LeakyBucket, Rate: rate, MaxWait: time.Second})
		for i := 1; i < len(times); i++ {
			require.GreaterOrEqual(t, times[i]-times[i-1], time.Second/7-time.Microsecond, "slots are evenly spaced")
		}

		times = admitted(&limits.Limit{Algorithm: algo.TokenBucket, Rate: rate, Burst: 3})
		for i := range times {
			for j := range i {
				require.LessOrEqual(t, float64(i-j+1), 3+7*(times[i]-times[j]).Seconds(), "a bucket admits its burst and its rate")
			}
		}
	})
}
