package conformance

import (
	"cmp"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/membackend"
	"envoy-rls/internal/store"
)

// scenario is random rules and a history of calls. The same seed gives the same one.
type scenario struct {
	rules   *limits.RuleSet
	quota   bool
	history []step
}

type dice struct{ *rand.Rand }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func newScenario(seed uint64, steps int) scenario {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	domain := &limits.Domain{Name: "d", Settings: limits.Settings{Algorithm: pick(d, algo.Rates...)}}
	for i := range 1 + d.IntN(3) {
		rule := &limits.Rule{Key: strconv.Itoa(i)}
		for j := range pick(d, 1, 1, 2) {
			rule.Limits = append(rule.Limits, d.limit(strconv.Itoa(j)))
		}
		domain.Rules = append(domain.Rules, rule)
	}
	s := scenario{rules: limits.NewRuleSet(domain), quota: d.oneIn(10)}

	at := start.Add(time.Duration(d.Int64N(int64(400 * 24 * time.Hour)))).Truncate(pick(d, time.Microsecond, time.Hour))
	for range steps {
		l := pick(d, s.rules.Limits...)
		scale := cmp.Or(l.Period(), l.Lease)
		at = at.Add(pick(d, 0, 0, 0, time.Microsecond, scale/100, scale/7, scale/3, scale, -scale/5)).Truncate(time.Microsecond)
		s.history = append(s.history, step{at: at, call: d.call(len(domain.Rules))})
	}
	return s
}

func (d dice) limit(name string) *limits.Limit {
	l := &limits.Limit{
		Name: name, Algorithm: pick(d, algo.All...), Cost: pick[uint64](d, 1, 1, 1, 1, 3),
		Charge: pick(d, "", limits.ChargeAllowed, limits.ChargeAlways), Shadow: d.oneIn(8), Quota: d.oneIn(5),
	}
	traits := l.Algorithm.Traits()
	l.Amount = min(pick[uint64](d, 0, 1, 2, 3, 3, 7, 7, 10, 100, 6e9, limits.MaxAmount), traits.MaxAmount)
	l.Unit, l.Multiplier = pick(d, limits.Second, limits.Minute, limits.Day, limits.Month), pick[uint32](d, 1, 1, 7)
	if traits.Burst {
		l.Burst = pick[uint64](d, 0, 1, 5, 20)
	}
	if traits.Holds {
		l.MaxWait = pick(d, time.Millisecond, l.Period()/2, 2*l.Period())
	}
	if traits.Calendar && l.Unit.OnCalendar() && d.oneIn(2) {
		l.Zone, _ = time.LoadLocation(pick(d, "UTC", "America/Havana", "Australia/Lord_Howe"))
	}
	if traits.Calendar && l.Amount%2 == 1 {
		l.Retain = l.Period()
	}
	if d.oneIn(4) {
		l.Cooldown = pick(d, l.Period()/10, 3*l.Period())
	}
	if l.Cooldown > 0 && d.oneIn(2) {
		l.Escalation = &limits.Escalation{Later: []time.Duration{l.Period(), l.Period() / 3}, ForgetAfter: pick(d, 1, 5*l.Period())}
	}
	if l.Lease = pick(d, 0, l.Period()/2, 2*l.Period()); traits.Places {
		l.Unit, l.Multiplier = 0, 0
	}
	return l
}

func (d dice) call(rules int) limits.Call {
	call := limits.Call{Domain: "d", Cost: pick[uint64](d, 0, 0, 1, 2), Timeout: pick(d, 0, 0, 20*time.Millisecond, time.Second)}
	for range pick(d, 1, 1, 2, 3) {
		descriptor := limits.Descriptor{Entries: []limits.Entry{{Key: strconv.Itoa(d.IntN(rules)), Value: pick(d, "a", "a", "b")}}}
		if d.oneIn(3) {
			descriptor.OwnCost, descriptor.Refund = true, d.oneIn(4)
			descriptor.Cost = pick[uint64](d, 0, 0, 1, 2, 5, 9999, 4e9, 7e11, 1<<63, math.MaxUint64)
		}
		if d.oneIn(3) {
			descriptor.Entries = append(descriptor.Entries, limits.Entry{Key: pick(d, limits.ReserveKey, limits.SettleKey), Value: pick(d, "1", "2", "3")})
		}
		if d.oneIn(15) {
			descriptor.Limit = limits.Rate{Amount: pick[uint64](d, 0, 2, 50_000), Unit: limits.Hour}
		}
		call.Descriptors = append(call.Descriptors, descriptor)
	}
	return call
}

func (s scenario) engine(backend store.Store) *engine.Engine {
	options := engine.Options{Store: backend, Quota: s.quota}
	if _, inMemory := backend.(*membackend.Backend); !inMemory {
		options.Fallback, options.RepeatRefusals = membackend.New(1000, nil), true
	}
	core := engine.New(options)
	core.SetRules(s.rules)
	return core
}

// replay makes the first calls of the history on a new backend, and returns the last one's verdict.
func (s scenario) replay(backend store.Store, calls int) (*engine.Engine, *engine.Verdict) {
	core := s.engine(backend)
	var v *engine.Verdict
	for _, past := range s.history[:calls] {
		v = core.Decide(&past.call, past.at)
	}
	return core, v
}
