package rlqs

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/store"
)

// lone is a limit that one proxy has to itself.
type lone struct {
	algorithm      string
	amount, period int     // the period is in seconds
	every          float64 // the seconds between reports
	sooner         float64 // see [simProxy]
	daily          int     // the amount of a second limit, if not 0
}

var algorithms = []string{"fixed_window", "token_bucket", "sliding_counter", "sliding_log"}

func (l lone) start(t *testing.T) (*simulation, *simProxy) {
	limit := fmt.Sprintf("{name: lone, algorithm: %s, requests_per_unit: %d, unit: second, unit_multiplier: %d}", l.algorithm, l.amount, l.period)
	if l.daily > 0 {
		limit += fmt.Sprintf(", {name: day, algorithm: fixed_window, requests_per_unit: %d, unit: day}", l.daily)
	}
	s := simulate(t, "{domain: mesh, descriptors: [{key: tenant, rate_limits: ["+limit+"]}]}", 2, engine.Options{})
	p := s.add(0)[0]
	p.every, p.sooner = time.Duration(l.every*1e9), time.Duration(l.sooner*1e9)
	return s, p
}

func (l lone) small() bool { return l.amount < 20*l.period && l.period > 10 }

// turn is the second at which the first fixed window begins, which is at most 0, or a later one.
func (l lone) turn(window int) int { return window*l.period - int(epoch.Unix())%l.period }

func randomLone(random *rand.Rand) lone {
	l := lone{
		algorithm: oneOf(random, algorithms...),
		amount:    oneOf(random, 10, 100, 1000, 6000), period: oneOf(random, 2, 10, 12, 20, 60, 60, 150), every: oneOf(random, 1, 5, 5, 5, 7.3, 30),
	}
	l.sooner = random.Float64() * l.every
	return l
}

func oneOf[T any](random *rand.Rand, among ...T) T { return among[random.IntN(len(among))] }

// burst sends one request, and the rest within the next fifth of a second.
func (s *simulation) burst(p *simProxy, at float64, requests int) {
	sent := 0
	for i := range 5 {
		s.runUntil(at + (float64(i)-0.5)*step.Seconds())
		more := max(requests*i/4, 1) - sent
		p.arriving, sent = p.arriving+float64(more), sent+more
	}
	s.runUntil(at + 4.5*step.Seconds())
}

// percentRefused sends 80% of the limit in each of six periods, in so many even bursts.
func (l lone) percentRefused(t *testing.T, start float64, bursts int) float64 {
	s, p := l.start(t)
	apart := float64(l.period)
	if l.algorithm == "sliding_log" && l.small() { // It is exact, so it waits for the report, and for a round at each end.
		apart += l.every + 2
	}
	for i := range 6 * bursts {
		s.burst(p, start+float64(i)*apart/float64(bursts), l.amount*4/5/bursts)
	}
	offered, passed := between(0, math.MaxInt, p)
	return 100 * (offered - passed) / offered
}

func TestBurstsAroundTheTurnOfAWindowPass(t *testing.T) {
	t.Parallel()
	for _, algorithm := range algorithms {
		for _, amount := range []int{100, 6000} {
			for _, before := range []float64{4.5, 2, 0.5, 0.1, 0, -0.5} {
				l := lone{algorithm: algorithm, amount: amount, period: 60, every: 5}
				assert.Zero(t, l.percentRefused(t, nextMinute-before, 1), "%+v, %v s before", l, before)
			}
		}
	}
}

func TestBurstsAtAnyTimePass(t *testing.T) {
	t.Parallel()
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		l := randomLone(random)
		if strings.HasPrefix(l.algorithm, "sliding") && l.small() { // It needs two reports in a period.
			l.every = min(l.every, float64(l.period)/2)
			l.sooner = math.Mod(l.sooner, l.every)
		}
		l.daily = l.amount * oneOf(random, 0, 0, 1000)
		before := oneOf(random, float64(l.period), min(l.every, float64(l.period))) * random.Float64()
		start, bursts := float64(l.turn(2))-math.Round(before*20)/20, oneOf(random, 1, 1, 2, 4)
		assert.Less(t, l.percentRefused(t, start, bursts), 2.0, "seed %d: %+v in %d bursts from %v s", seed, l, bursts, start)
	}
}

// disturb has a client try for more than its limit, at times around the turn of a window or a report, for so many periods.
func (l lone) disturb(s *simulation, random *rand.Rand, periods int, other func()) {
	p, rate := s.proxies[0], float64(l.amount)/float64(l.period)
	for s.elapsed.Seconds() < float64(periods*l.period) {
		now := s.elapsed.Seconds()
		turn := float64(l.turn(int(now)/l.period + 1))
		report := p.reportsAt.Sub(epoch).Seconds()
		s.runUntil(max(oneOf(random, turn, turn, report, now+random.Float64()*float64(l.period))+oneOf(random, -2, -0.1, 0, 0.1, 2), now+0.1))
		switch random.IntN(6) {
		case 0, 1, 2:
			p.arriving += math.Ceil(float64(l.amount) * oneOf(random, 0.05, 0.2, 0.8, 2))
		case 3, 4:
			p.rate = rate * oneOf(random, 0, 0, 0.5, 3)
		case 5:
			other()
		}
	}
}

// An exact limit holds by the times at which the requests really came, while loans begin and end.
func TestNoTimingGetsMoreThanASmallLimit(t *testing.T) {
	t.Parallel()
	const periods = 8
	for seed := range uint64(120) {
		random := rand.New(rand.NewPCG(seed, 1))
		l := randomLone(random)
		l.algorithm = oneOf(random, "fixed_window", "fixed_window", "token_bucket", "sliding_log")
		l.amount, l.period = oneOf(random, 3, 10, 100), oneOf(random, 12, 20, 60)
		l.daily = l.amount * oneOf(random, 2, 6, 1000)
		s, _ := l.start(t)
		l.disturb(s, random, periods, func() {
			switch random.IntN(4) {
			case 0:
				s.replace(random.IntN(2), false)
			case 1:
				other := s.add(oneOf(random, 0.0, 50))[0]
				other.every, other.arriving = s.proxies[0].every, 1
			}
		})

		unasked := 0.0
		for _, p := range s.proxies {
			unasked += p.unasked
		}
		assert.LessOrEqual(t, admitted(0, math.MaxInt, s.proxies...), float64(l.daily)+unasked, "seed %d: %+v", seed, l)
		assert.LessOrEqual(t, l.greatestExcess(s, periods), unasked, "seed %d: %+v", seed, l)
	}
}

// greatestExcess is the most by which some whole seconds have held more than an exact limiter admits in them.
func (l lone) greatestExcess(s *simulation, periods int) (excess float64) {
	for from := l.turn(0); from < periods*l.period; from++ {
		sum := 0.0
		for span := 1; span <= 3*l.period; span++ {
			sum += admitted(max(from+span-1, 0), from+span, s.proxies...)
			switch {
			case l.algorithm == "token_bucket":
				excess = max(excess, sum-float64(l.amount)*(1+float64(span)/float64(l.period)))
			case span == l.period && (l.algorithm == "sliding_log" || (from-l.turn(0))%l.period == 0):
				excess = max(excess, sum-float64(l.amount))
			}
		}
	}
	return excess
}

// Usage that counts from before its report is moved, and never lost. So what a client gains does not grow with time.
func TestEarlierDatesCreateNoBudget(t *testing.T) {
	t.Parallel()
	const periods = 60
	for _, l := range []lone{
		{algorithm: "sliding_counter", amount: 100}, {algorithm: "sliding_counter", amount: 1000}, {algorithm: "sliding_log", amount: 1000},
		{algorithm: "token_bucket", amount: 1000}, {algorithm: "fixed_window", amount: 1000},
	} {
		for _, pulse := range []float64{0, 7, 10, 16, 19, 21} { // the seconds between bursts; 0 is a steady flow
			l.period, l.every = 20, 5
			s, p := l.start(t)
			wanted := 1.3 * float64(l.amount) / float64(l.period)
			if pulse == 0 {
				p.rate = wanted
			}
			for at := 0.0; pulse > 0 && at < float64(periods*l.period); at += pulse {
				s.burst(p, at, int(wanted*pulse))
			}
			s.runUntil(float64(periods * l.period))
			assert.LessOrEqual(t, admitted(0, math.MaxInt, p), float64((periods+1)*l.amount)+p.unasked, "%+v, every %v s", l, pulse)
		}
	}
}

// While the store is away, another replica takes its share of the rate unseen.
func TestATokenBucketIsNotLentThroughAnOutage(t *testing.T) {
	t.Parallel()
	const limit = "algorithm: token_bucket, requests_per_unit: 150, unit: second, unit_multiplier: 15"
	s := simulate(t, "{domain: mesh, failure_mode: local, descriptors: [{key: tenant, rate_limit: {"+limit+"}}]}", 2, engine.Options{})
	first := s.add(200)[0]
	s.runUntil(60)
	require.True(t, first.stream.buckets["bucket"].loan.runs())
	s.shared.err = store.ErrDown
	s.runUntil(70)
	s.add(200)
	s.runUntil(400)
	assert.InDelta(t, 10, admittedRate(100, 400, s.proxies...), 0.5)
}
