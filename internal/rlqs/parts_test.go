package rlqs

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

// nextMinute is the second at which the first minute's window ends.
const nextMinute = 40

// ten starts ten proxies, whose reports do not come together.
func (s *simulation) ten(rate float64) []*simProxy {
	for range 10 {
		s.add(rate)
		s.runUntil(s.elapsed.Seconds() + 0.15)
	}
	return s.proxies
}

func setRates(rate float64, proxies ...*simProxy) {
	for _, p := range proxies {
		p.rate = rate
	}
}

func admitted(from, to int, proxies ...*simProxy) float64 {
	_, requests := between(from, to, proxies...)
	return requests
}

func TestThreeAMinuteOverTenProxies(t *testing.T) {
	for algorithm, replicas := range map[string]int{"fixed_window": 10, "token_bucket": 3, "sliding_counter": 2, "sliding_log": 1} {
		s := simulate(t, tenantLimit("requests_per_unit: 3, unit: minute, algorithm: "+algorithm), replicas, engine.Options{})
		p := s.ten(2)
		s.runUntil(460)
		assert.LessOrEqual(t, admitted(0, nextMinute, p...), 3.0+10, algorithm)
		assert.InDelta(t, 14, admitted(160, 460, p...), 2, "%s, in five minutes", algorithm)
		for second := nextMinute; algorithm == "fixed_window" && second < 460; second += 60 {
			assert.Equal(t, 3.0, admitted(second, second+60, p...), "from %d s", second)
		}
	}
}

func TestADailyQuotaOverTenProxiesEndsAtItsAmount(t *testing.T) {
	for _, amount := range []float64{100, 10_000} {
		for _, warm := range []bool{false, true} {
			s := simulate(t, tenantLimit(fmt.Sprintf("requests_per_unit: %.0f, unit: day", amount)), 2, engine.Options{})
			if warm {
				s.ten(0.1)
				s.runUntil(30)
				setRates(amount/5, s.proxies...)
			} else {
				s.ten(20)
			}
			s.runUntil(120)
			assert.InDelta(t, amount+5, admitted(0, 120, s.proxies...), 5, "warm: %v", warm)
		}
	}
}

func TestASpentBucketIsNotAbandoned(t *testing.T) {
	for _, limit := range []string{"requests_per_unit: 100, unit: day", "requests_per_unit: 0, unit: day"} {
		s := simulate(t, tenantLimit(limit), 2, engine.Options{})
		p := s.ten(20)
		for minute := 1.0; minute < 10; minute += 3 {
			s.runUntil(60 * minute)
			setRates(0, p...)
			s.runUntil(60 * (minute + 2))
			setRates(20, p...)
		}
		assert.Zero(t, admitted(60, 600, p...), limit)
	}
}

func TestABucketIsAbandonedOnceItsLimitIsWholeAgain(t *testing.T) {
	s := simulate(t, tenantLimit("requests_per_unit: 5, unit: minute, unit_multiplier: 5, algorithm: fixed_window"), 2, engine.Options{})
	p := s.add(20, 20)
	s.runUntil(10)
	setRates(0, p...)
	s.runUntil(200)
	assert.True(t, p[0].hasBucket)
	s.runUntil(330)
	for _, r := range s.replicas {
		assert.Equal(t, Load{Streams: 1, Reported: r.Load().Reported}, r.Load())
	}
}

func TestRandomTrafficWithinASmallLimitPasses(t *testing.T) {
	for _, algorithm := range []string{"fixed_window", "token_bucket", "sliding_counter"} {
		s := simulate(t, tenantLimit("requests_per_unit: 600, unit: minute, algorithm: "+algorithm), 2, engine.Options{})
		p, random := s.ten(0), rand.New(rand.NewPCG(1, 2))
		for at := 2.0; at < 600; at += random.ExpFloat64() / 7 {
			s.runUntil(at)
			p[random.IntN(len(p))].arriving++
		}
		offered, passed := between(0, 600, p...)
		assert.Less(t, 100*(offered-passed)/offered, 2.0, "percent refused under %s", algorithm)
	}
}

func TestASmallLimitBesideOthers(t *testing.T) {
	s := simulate(t, `{domain: mesh, descriptors: [{key: tenant, rate_limits: [
		{name: second, algorithm: token_bucket, requests_per_unit: 30, unit: second},
		{name: minute, algorithm: fixed_window, requests_per_unit: 900, unit: minute},
		{name: day, algorithm: fixed_window, requests_per_unit: 6000, unit: day, cost: 2}]}]}`, 2, engine.Options{})
	p := s.ten(20)
	s.runUntil(400)
	assert.InDelta(t, 30, admittedRate(nextMinute+65, nextMinute+80, p...), 6)
	assert.InDelta(t, 890, admitted(nextMinute+60, nextMinute+120, p...), 10)
	assert.InDelta(t, 3005, admitted(0, 400, p...), 5)
}

func TestAQuietProxyLosesNothingToABusyOne(t *testing.T) {
	s := simulate(t, tenantLimit("algorithm: token_bucket, requests_per_unit: 600, unit: minute"), 2, engine.Options{})
	p := s.add(100, 100, 1)
	s.runUntil(300)
	assert.InDelta(t, 10, admittedRate(60, 300, p...), 0.3)
	assert.InDelta(t, 4.5, admittedRate(60, 300, p[0]), 1)
	assert.Less(t, refused(60, 300, p[2]), 240*0.02)
}

// Whatever happens, a small limit admits no more than its amount, beyond what proxies let through before their first answer.
// And it admits no less.
func TestPartsAddUpToWhatIsLeft(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(among ...float64) float64 { return among[random.IntN(len(among))] }
		amount, cost, replicas := 3+random.IntN(int(pick(5, 100, 2000))), 1+random.IntN(3), 1+random.IntN(4)
		limit := fmt.Sprintf("algorithm: fixed_window, unit: day, requests_per_unit: %d, cost: %d", amount, cost)
		s := simulate(t, tenantLimit(limit), replicas, engine.Options{})
		p, every := s.add(make([]float64, 1+random.IntN(10))...), pick(1, 5, 5, 30)
		for i := range p {
			p[i].every = time.Duration(every) * time.Second
		}
		for range random.IntN(13) {
			switch one := p[random.IntN(len(p))]; random.IntN(5) {
			case 0, 1:
				one.rate = pick(0, 0.3, 5, 100)
			case 2, 3:
				one.arriving += float64(1 + random.IntN(amount))
			case 4:
				s.replace(random.IntN(replicas), false)
			}
			s.runUntil(s.elapsed.Seconds() + pick(0, 0.3, 2, 7, 20))
		}
		p[0].rate = 1000
		s.runUntil(s.elapsed.Seconds() + 70 + 10*every)

		unasked := 0.0
		for _, one := range p {
			unasked += one.unasked
		}
		assert.GreaterOrEqual(t, admitted(0, math.MaxInt, p...), float64(amount/cost), "seed %d", seed)
		assert.LessOrEqual(t, admitted(0, math.MaxInt, p...), float64(amount/cost)+unasked, "seed %d", seed)
	}
}

func TestAnIdleSmallLimitCostsTheStoreLittle(t *testing.T) {
	s := simulate(t, tenantLimit("requests_per_unit: 1000, unit: day"), 1, engine.Options{})
	s.add(slices.Repeat([]float64{0.1}, 20)...)
	s.runUntil(30)
	before := s.shared.commands
	s.runUntil(130)
	assert.Less(t, s.shared.commands-before, 100*(4+1+1), "each second the exchange and a charge, and at times the holding")
}

func (s *simulation) left(t *testing.T) float64 {
	call := &limits.Call{Domain: "mesh", Descriptors: []limits.Descriptor{{Entries: s.proxies[0].entries}}}
	v, err := s.replicas[0].options.Engine.Inspect(call, s.now())
	require.NoError(t, err)
	return v.Outcomes[0].Left
}

func TestASpentQuotaStaysSpentWhileTheStoreIsAway(t *testing.T) {
	for _, limit := range []string{
		"fixed_window, unit: day, requests_per_unit: 100", "sliding_counter, unit: hour, requests_per_unit: 100",
		"sliding_log, unit: hour, requests_per_unit: 100", "sliding_counter, unit: minute, unit_multiplier: 5, requests_per_unit: 9000",
	} {
		for _, err := range []error{store.ErrDown, store.ErrLate} {
			s := simulate(t, "{domain: mesh, failure_mode: local, descriptors: [{key: tenant, rate_limit: {algorithm: "+limit+"}}]}", 2, engine.Options{})
			p := s.add(300, 300, 20)
			s.runUntil(40)
			s.shared.err = err
			s.runUntil(70)
			s.replace(0, false) // Its proxies go to the other, which knows the counter.
			s.runUntil(130)
			s.shared.err = nil
			s.runUntil(150)
			assert.Zero(t, admitted(40, 150, p...), "%s: %v", limit, err)
		}
	}
}

func TestAnOutageHandsOutOnlyWhatWasLeftAndIsChargedAfterwards(t *testing.T) {
	for _, rates := range [][]float64{{50, 50, 50}, {50, 0, 0}, {0, 50, 5}} {
		s := simulate(t, "{domain: mesh, failure_mode: local, descriptors: [{key: tenant, rate_limit: {unit: day, requests_per_unit: 1000}}]}", 2, engine.Options{})
		p := s.add(5, 5, 5)
		s.runUntil(30)
		s.shared.err = store.ErrDown
		for i := range p {
			p[i].rate = rates[i]
		}
		s.runUntil(120)
		assert.Greater(t, admitted(30, 120, p...), 200.0, "%v", rates)
		s.shared.err = nil
		s.runUntil(180)
		assert.Equal(t, 1000.0, admitted(0, 180, p...), "%v", rates)
		assert.Zero(t, s.left(t), "%v", rates)
	}
}

func TestATokenBucketKeepsItsRateThroughAnOutage(t *testing.T) {
	s := simulate(t, "{domain: mesh, failure_mode: local, descriptors: [{key: tenant, rate_limit: {algorithm: token_bucket, unit: minute, requests_per_unit: 600}}]}", 2, engine.Options{})
	p := s.add(8, 8)
	s.runUntil(120)
	s.shared.err = store.ErrDown
	s.runUntil(420)
	assert.InDelta(t, 9.5, admittedRate(120, 420, p...), 0.7)
}
