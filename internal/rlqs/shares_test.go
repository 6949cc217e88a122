package rlqs

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

const (
	perSecond  = "requests_per_unit: 300, unit: second"
	tokenLimit = "algorithm: token_bucket, " + perSecond
)

// eachLimit runs a test on 300 a second, written in every way that a rule can.
func eachLimit(t *testing.T, test func(*testing.T, *simulation)) {
	for _, limit := range []string{
		perSecond, tokenLimit, "algorithm: sliding_counter, " + perSecond, "algorithm: sliding_log, " + perSecond,
		"algorithm: leaky_bucket, max_wait: 200ms, " + perSecond, "algorithm: token_bucket, requests_per_unit: 18000, unit: minute, burst: 600",
	} {
		t.Run(limit, func(t *testing.T) { test(t, simulate(t, tenantLimit(limit), 2, engine.Options{})) })
	}
}

func assertAtTheLimit(t *testing.T, from, to int, proxies ...*simProxy) {
	t.Helper()
	for second := from; second < to; second += 5 {
		assert.InDelta(t, 99, admittedRate(second, second+5, proxies...)/3, 4, "percent of the limit from %d s", second)
	}
}

func TestALimitIsDividedFairlyAndFollowsTheLoad(t *testing.T) {
	eachLimit(t, func(t *testing.T, s *simulation) {
		p := s.add(600, 200, 20)
		s.runUntil(60)
		assertAtTheLimit(t, 15, 60, p...)
		assert.InDelta(t, 138, admittedRate(15, 60, p[1]), 5)
		assert.Zero(t, refused(0, 60, p[2]))

		p[0].rate, p[1].rate, p[2].rate = 20, 0, 600
		s.runUntil(120)
		assertAtTheLimit(t, 75, 120, p...)
		assert.Zero(t, refused(61, 120, p[0]))
		assert.LessOrEqual(t, admittedRate(0, 120, p...)*120, 300*(120.0+1+5))
	})
}

func TestWhatAColdStartAdmitsTooMuchIsTakenBack(t *testing.T) {
	s := simulate(t, tenantLimit(tokenLimit), 2, engine.Options{})
	p := s.add(600, 600, 600)
	s.runUntil(120)
	assert.Greater(t, admittedRate(0, 5, p...), 900.0)
	assert.LessOrEqual(t, admittedRate(0, 120, p...)*120, 300*(120.0+1+5))
}

func TestSteadyTrafficBelowTheLimitIsNeverRefused(t *testing.T) {
	steady := func(t *testing.T, s *simulation) {
		for i, rate := range []float64{230, 50, 10} {
			s.add(rate)
			s.runUntil(1.7 * float64(i+1))
		}
		s.runUntil(200)
		assert.Zero(t, refused(0, 200, s.proxies...))
	}
	eachLimit(t, steady)
	for _, algorithm := range []string{"fixed_window", "sliding_counter", "token_bucket"} {
		t.Run(algorithm+" for a minute", func(t *testing.T) {
			steady(t, simulate(t, tenantLimit("requests_per_unit: 18000, unit: minute, algorithm: "+algorithm), 2, engine.Options{}))
		})
	}
}

func TestALongerPeriodKeepsItsAmount(t *testing.T) {
	for algorithm, budgets := range map[string]float64{"fixed_window": 11, "sliding_counter": 10.3, "token_bucket": 11} {
		s := simulate(t, tenantLimit("requests_per_unit: 6000, unit: minute, algorithm: "+algorithm), 2, engine.Options{})
		p := s.add(300, 200, 20)
		s.runUntil(600)
		assert.InEpsilon(t, budgets*6000, admittedRate(0, 600, p...)*600, 0.05, algorithm)
	}
}

func TestCallersAndProxiesShareOneLimit(t *testing.T) {
	eachLimit(t, func(t *testing.T, s *simulation) {
		p := s.add(600, 200, 20, 200)
		p[3].calls = true
		s.runUntil(90)
		assert.InDelta(t, 300, admittedRate(45, 90, p...), 15)
		for _, busy := range []*simProxy{p[0], p[1], p[3]} {
			assert.InDelta(t, 93, admittedRate(45, 90, busy), 20)
		}
	})
}

func TestAReplicaWithOnlyCallersClaimsTheirShare(t *testing.T) {
	s := simulate(t, tenantLimit(tokenLimit), 2, engine.Options{})
	p := s.add(600, 100)
	p[1].calls = true
	s.runUntil(60)
	assert.InDelta(t, 200, admittedRate(30, 60, p[0]), 10)
	assert.InDelta(t, 100, admittedRate(30, 60, p[1]), 5)
}

func TestADailyQuotaEndsNearItsAmountAndAResetOpensIt(t *testing.T) {
	s := simulate(t, tenantLimit("requests_per_unit: 20000, unit: day"), 2, engine.Options{})
	p := s.add(600, 200, 20)
	s.runUntil(120)
	assert.InDelta(t, 20000+2.5*820, admittedRate(0, 120, p...)*120, 2.5*820)
	assert.Zero(t, admittedRate(70, 120, p...))

	_, err := s.replicas[0].options.Engine.Reset(&limits.Call{Domain: "mesh", Descriptors: []limits.Descriptor{{Entries: p[0].entries}}}, s.now())
	assert.NoError(t, err)
	s.runUntil(130)
	assert.Zero(t, refused(122, 130, p...))
}

func TestTheTightestOfSeveralLimitsDecides(t *testing.T) {
	s := simulate(t, `{domain: mesh, descriptors: [{key: tenant, rate_limits: [
		{name: own, requests_per_unit: 100, unit: second}, {name: all, count_by: [], requests_per_unit: 500, unit: second, cost: 2}]}]}`, 2, engine.Options{})
	p := s.add(600, 600, 600, 10)
	for i, tenant := range []string{"a", "b", "b", "c"} {
		p[i].entries[0].Value = tenant
	}
	s.runUntil(60)
	assert.InDelta(t, 100, admittedRate(30, 60, p[0]), 4)
	assert.InDelta(t, 100, admittedRate(30, 60, p[1], p[2]), 4)

	p[3].rate = 600
	s.runUntil(150)
	assert.InDelta(t, 250, admittedRate(120, 150, p...), 10)
}

func (s *simulation) override(o engine.Override) {
	o.Domain, o.Entries, o.Until = "mesh", s.proxies[0].entries, s.now().Add(30*time.Second)
	o.Descriptor = limits.IdentifyDescriptor(o.Domain, o.Entries)
	for _, r := range s.replicas {
		r.options.Engine.SetOverrides([]engine.Override{o})
	}
}

func TestAnOverrideAppliesFromTheNextReportUntilItEnds(t *testing.T) {
	for want, o := range map[float64]engine.Override{0: {}, 60: {Amount: 60}, 500: {Amount: 500}, 800: {Unlimited: true}} {
		s := simulate(t, tenantLimit(tokenLimit), 2, engine.Options{})
		p := s.add(400, 400)
		s.runUntil(62)
		s.override(o)
		s.runUntil(130)
		assert.InDelta(t, want, admittedRate(67, 92, p...), want*0.05, "%+v", o)
		assert.InDelta(t, 300, admittedRate(115, 130, p...), 30, "after %+v", o)
	}
}

func TestAShadowLimitCountsWhatItWouldRefuse(t *testing.T) {
	for name, s := range map[string]*simulation{
		"of the rule":    simulate(t, "{domain: mesh, descriptors: [{key: tenant, shadow_mode: true, rate_limit: {"+tokenLimit+"}}]}", 2, engine.Options{}),
		"of the service": simulate(t, tenantLimit(tokenLimit), 2, engine.Options{Shadow: true}),
	} {
		p := s.add(600, 200, 20)
		s.runUntil(121)
		assert.Zero(t, refused(0, 121, p...), name)
		assert.InEpsilon(t, 520*120, s.observed[engine.WouldDeny], 0.05, name)
		assert.InEpsilon(t, 300*120, s.observed[engine.Admitted], 0.05, name)
	}
}

func TestObserversCountEveryReportedRequestOnce(t *testing.T) {
	s := simulate(t, `{domain: mesh, descriptors: [{key: tenant, rate_limit: {count_by: [], `+tokenLimit+`}}]}`, 1, engine.Options{})
	p := s.add(600)
	s.override(engine.Override{Amount: 100}) // It gives the limit a second counter.
	s.runUntil(20)
	p[0].rate = 0
	s.runUntil(30)
	assert.InDelta(t, 100, admittedRate(5, 20, p...), 5)
	assert.InDelta(t, admittedRate(0, 20, p...)*20, s.observed[engine.Admitted], 0.1)
	assert.InDelta(t, refused(0, 20, p...), s.observed[engine.Denied], 0.1)
}

func TestFailureModes(t *testing.T) {
	for _, c := range []struct {
		mode string
		err  error
		want float64
	}{
		{"open", store.ErrDown, 820}, {"closed", store.ErrDown, 0}, {"local", store.ErrDown, 300}, {"error", store.ErrDown, 820},
		{"open", store.ErrLate, 300}, {"closed", store.ErrLate, 0},
	} {
		t.Run(fmt.Sprint(c.mode, ", ", c.err), func(t *testing.T) {
			s := simulate(t, "{domain: mesh, failure_mode: "+c.mode+", descriptors: [{key: tenant, rate_limit: {"+tokenLimit+"}}]}", 2, engine.Options{})
			p := s.add(600, 200, 20)
			s.runUntil(30)
			s.shared.err = c.err
			s.runUntil(150)
			assert.InDelta(t, c.want, admittedRate(32, 150, p...), c.want*0.03)
			assert.Equal(t, c.mode == "error", p[0].assignment.lapsed)
			s.shared.err = nil
			s.runUntil(180)
			assertAtTheLimit(t, 155, 180, p...)
		})
	}
}

func TestABucketThatIsNewInAnOutageGetsItsReplicasPart(t *testing.T) {
	s := simulate(t, "{domain: mesh, failure_mode: local, descriptors: [{key: tenant, rate_limit: {"+tokenLimit+"}}]}", 2, engine.Options{})
	s.shared.err = store.ErrDown
	p := s.add(600, 600)
	s.runUntil(30)
	assertAtTheLimit(t, 5, 30, p...)
}

func TestWhatNoRateLimitsIsAllowedOrDeniedOutright(t *testing.T) {
	for rule, want := range map[string]assignment{
		"key: other, rate_limit: {" + perSecond + "}":                  allowAll,
		"key: tenant, exempt: true":                                    allowAll,
		"key: tenant, rate_limit: {unlimited: true}":                   allowAll,
		"key: tenant, rate_limit: {algorithm: concurrency, max: 1}":    allowAll,
		"key: tenant, rate_limit: {requests_per_unit: 0, unit: month}": denyAll,
	} {
		s := simulate(t, "{domain: mesh, descriptors: [{"+rule+"}]}", 1, engine.Options{})
		p := s.add(100)
		s.runUntil(20)
		assert.Equal(t, want, p[0].assignment, rule)
		assert.Zero(t, s.shared.commands, rule)

		if s.override(engine.Override{}); rule == "key: tenant, rate_limit: {algorithm: concurrency, max: 1}" {
			s.runUntil(26)
			assert.Equal(t, denyAll, p[0].assignment, "blocked")
		}
	}
}

func TestIdleAndSilentBucketsAreLetGo(t *testing.T) {
	s := simulate(t, tenantLimit(tokenLimit), 2, engine.Options{})
	p := s.add(600, 600)
	s.runUntil(90)
	s.proxies = s.proxies[:1] // The other is frozen, with its stream open.
	s.runUntil(120)
	assertAtTheLimit(t, 105, 120, p[0])

	p[0].rate = 0
	s.runUntil(195)
	assert.False(t, p[0].hasBucket)
	before := s.shared.commands
	s.runUntil(300)
	assert.Equal(t, before, s.shared.commands)
	for _, r := range s.replicas {
		assert.Equal(t, Load{Streams: 1, Reported: r.Load().Reported}, r.Load())
		assert.Zero(t, r.book.memory)
	}
}

func TestTheWorkInTheStoreDoesNotGrowWithTheProxies(t *testing.T) {
	commands := func(proxies int) int {
		s := simulate(t, tenantLimit(tokenLimit), 2, engine.Options{})
		s.add(slices.Repeat([]float64{20}, proxies)...)
		s.runUntil(20)
		return s.shared.commands
	}
	assert.Equal(t, commands(2), commands(200))
	assert.Zero(t, commands(0))
}

func TestTiersThatShareACounterKeepTheirOwnAmounts(t *testing.T) {
	const tier = `{key: plan, value: %s, descriptors: [{key: tenant, rate_limit: {count_by: [tenant], algorithm: token_bucket, unit: second, requests_per_unit: %d}}]}`
	s := simulate(t, "{domain: mesh, descriptors: ["+fmt.Sprintf(tier, "free", 10)+","+fmt.Sprintf(tier, "pro", 1000)+"]}", 1, engine.Options{})
	for i, plan := range []string{"free", "pro"} {
		p := s.add(800)[0]
		p.entries = append(p.entries, limits.Entry{Key: "plan", Value: plan})
		s.runUntil(2.5 * float64(i+1))
	}
	s.runUntil(90)
	assert.LessOrEqual(t, admittedRate(30, 90, s.proxies[0]), 10.0)
	assert.Zero(t, refused(30, 90, s.proxies[1]))
}

func TestOneGroupOfQuotasWithRoomIsEnough(t *testing.T) {
	meters := []engine.Meter{{Role: store.Quota, Group: 1}, {Role: store.Quota, Group: 1}, {Role: store.Quota}, {Role: store.Enforced}}
	tightest := func(rates ...float64) int {
		a, meter := combine(meters, func(i int) assignment { return assignment{rate: rates[i], depth: 1} })
		assert.InDelta(t, rates[meter], a.rate, 0)
		return meter
	}
	assert.Equal(t, 1, tightest(50, 10, 5, 100))
	assert.Equal(t, 2, tightest(50, 10, 20, 100))
	assert.Equal(t, 3, tightest(50, 10, 20, 15))
	assert.False(t, binds(meters, 0))
	assert.True(t, binds(meters[:2], 0))
}

func TestAShortWindowRepaysAllThatItOvershoots(t *testing.T) {
	for _, seconds := range []int{11, 15, 20, 30} {
		for _, rates := range [][]float64{{400}, {4000}, {200, 200}, {300, 80, 20}} {
			limit := fmt.Sprintf("requests_per_unit: %d, unit: second, unit_multiplier: %d, algorithm: fixed_window", 100*seconds, seconds)
			s := simulate(t, tenantLimit(limit), 2, engine.Options{})
			p := s.add(rates...)
			s.runUntil(700)
			assert.InDelta(t, 100, admittedRate(40, 700, p...), 2, "%d s, offered %v", seconds, rates)
		}
	}
}
