// Package engine turns a call into a verdict. Each step takes the last one's value and returns its own:
//
//	phase       which descriptors reserve or settle
//	match       which limits apply to which descriptor, once tables and overrides are in
//	plan        the operations that each limit needs on its counters
//	coordinate  a result for each operation, from the store or else from a failure mode
//	conclude    one outcome for each limit, and the verdict
//
// It knows no transport, no particular store, no file format and no metric. A call's time is an argument, so the offline
// tools run it on a virtual clock.
package engine

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/store"
)

// Options are the parts of an [Engine]. Only Store is required.
type Options struct {
	Store store.Store
	// Fallback counts this replica's shares while Store cannot answer. It must never fail, and is needed if Store can.
	Fallback store.Store
	// Replicas says how many replicas share the limits. Without it there is one.
	Replicas func() int
	// MaxHeld is how many replies all replicas together may be delaying for leaky buckets. 0 means DefaultMaxHeld.
	MaxHeld int

	Shadow bool // count and report as usual, but let every call pass
	Quota  bool // treat every descriptor as a quota
	// StopAtDebt has a limit that charges always stop once it is in debt, as envoyproxy/ratelimit's local cache does. A flood
	// past such a limit then costs the store next to nothing. Costs that a refund is likely to follow are still charged.
	StopAtDebt bool

	Adopter   Adopter
	Observers []Observer
}

// Observer sees each decided call, on the call's own goroutine, so it must be quick. The call and the verdict are used
// again once it returns, and the call's strings may be slices of a whole message: clone what you keep.
type Observer interface {
	Observe(call *limits.Call, verdict *Verdict, took time.Duration)
}

// ChargeObserver is an [Observer] that also sees what [Engine.Charge] does to a limit with notify_at. The verdicts of [Engine.Record]
// count requests, and do not say that.
type ChargeObserver interface {
	ObserveCharge(call *limits.Call, outcome *Outcome)
}

// Adopter brings counters up to the usage that another program has counted, before a plan is carried out.
type Adopter interface {
	Adopt(call *limits.Call, plan Plan, now time.Time)
}

// Engine decides calls for one replica. It holds the rules, tables and overrides in force, and no usage: that is in the store,
// so any number of engines on one store admit what a single one would.
//
// A front end decodes a request into a [limits.Call], hands it to [Engine.Decide], and encodes the [Verdict]. Deciding
// never fails: where the store does, the limit's failure mode answers. An Engine is safe for concurrent use, and starts
// no goroutine.
type Engine struct {
	options  Options
	holds    holdBudget
	forecast forecast
	refunded refundedLimits

	changing sync.Mutex // held while a new policy is made from the last
	policy   atomic.Pointer[policy]
}

// New returns an engine that has no rules.
func New(options Options) *Engine {
	options.MaxHeld = cmp.Or(options.MaxHeld, DefaultMaxHeld)
	e := &Engine{options: options}
	e.policy.Store(&policy{rules: limits.NewRuleSet()})
	return e
}

// SetRules puts rules in force for calls that start from now on. Usage is kept.
func (e *Engine) SetRules(rules *limits.RuleSet) {
	e.changing.Lock()
	defer e.changing.Unlock()
	e.policy.Store(e.policy.Load().withRules(rules))
}

// SetOverrides replaces the overrides in force. Each lapses by itself.
func (e *Engine) SetOverrides(overrides []Override) {
	e.changing.Lock()
	defer e.changing.Unlock()
	e.policy.Store(e.policy.Load().withOverrides(overrides))
}

// SetTables replaces the tables in force. Each row expires by itself.
func (e *Engine) SetTables(tables table.Set) {
	e.changing.Lock()
	defer e.changing.Unlock()
	e.policy.Store(e.policy.Load().withTables(tables, time.Time{}))
}

// Tables returns the tables in force.
func (e *Engine) Tables() table.Set { return e.policy.Load().tables }

// policyAt returns the policy for a call that came at now.
func (e *Engine) policyAt(now time.Time) *policy {
	if p := e.policy.Load(); !p.stale(now) {
		return p
	}
	e.changing.Lock()
	defer e.changing.Unlock()
	if p := e.policy.Load(); p.stale(now) {
		e.policy.Store(p.withTables(p.tables, now))
	}
	return e.policy.Load()
}

// Rules returns the rules in force.
func (e *Engine) Rules() *limits.RuleSet { return e.policy.Load().rules }

func (e *Engine) replicas() int {
	if e.options.Replicas == nil {
		return 1
	}
	return max(e.options.Replicas(), 1)
}

// Decide answers a call that came at now, and shows the verdict to the observers.
func (e *Engine) Decide(call *limits.Call, now time.Time) *Verdict {
	m, p := newMemory(), e.policyAt(now)
	call = phased(m, p, call, now)
	matched := p.match(m, call, now)

	holds := !e.options.Shadow && matched.mayHold(call)
	crowded := holds && !e.holds.reserve(now, e.options.MaxHeld/e.replicas())
	plan := matched.plan(m, call, now, planOptions{
		allQuotas: e.options.Quota, noHold: crowded, stopAtDebt: e.options.StopAtDebt, refunded: &e.refunded,
	})
	results := e.carryOut(m, call, plan, now, true)
	v := conclude(m, matched, plan, results, e.options.Shadow)
	v.Report = !slices.ContainsFunc(call.Descriptors, func(d limits.Descriptor) bool { return !d.Reports() })
	if crowded {
		v.blameCrowding(call)
	} else if holds {
		e.holds.keep(now, v.Hold)
	}

	if len(e.options.Observers) > 0 {
		took := time.Since(now)
		for _, o := range e.options.Observers {
			o.Observe(call, v, took)
		}
	}
	return v
}

// Inspect reads the counters of a call's descriptors, and changes none. Each outcome is that of a cost of 1.
func (e *Engine) Inspect(call *limits.Call, now time.Time) (*Verdict, error) {
	return e.operate(e.policyAt(now), call, now, store.Peek)
}

// Reset clears the usage, cooldown, offences and reservations of a call's descriptors, in the store and in this replica's shares.
func (e *Engine) Reset(call *limits.Call, now time.Time) (*Verdict, error) {
	// A counter that an override has set aside is back in use when that ends.
	return e.operate(e.policyAt(now).counting(), call, now, store.Clear)
}

func (e *Engine) operate(p *policy, call *limits.Call, now time.Time, kind store.Kind) (*Verdict, error) {
	m := newMemory()
	call = phased(m, p, call, now)
	matched := p.match(m, call, now)
	for i := 0; kind == store.Clear && i < len(matched.applied); i++ {
		matched.applied[i] = matched.applied[i].unblocked()
	}
	plan := matched.plan(m, call, now, planOptions{only: kind})
	if kind == store.Clear && e.options.Fallback != nil {
		m.coordinator(plan, now, call).run(e.options.Fallback, nil, nil)
	}
	results := e.carryOut(m, call, plan, now, false)
	for i := range results {
		if err := results[i].Err; err != nil {
			return nil, err
		}
	}
	return conclude(m, matched, plan, results, false), nil
}

func (e *Engine) carryOut(m *memory, call *limits.Call, plan Plan, now time.Time, failureModes bool) []result {
	if e.options.Adopter != nil {
		e.options.Adopter.Adopt(call, plan, now)
	}
	c := m.coordinator(plan, now, call)
	if !failureModes {
		return c.run(e.options.Store, nil, nil)
	}
	return c.run(e.options.Store, &fallback{shares: e.options.Fallback, replicas: e.replicas(), shadow: e.options.Shadow}, &e.forecast)
}

// Preview matches a call against rules and tables, and gives the verdict that it would get from unused counters.
func Preview(rules *limits.RuleSet, tables table.View, call *limits.Call) *Verdict {
	e := New(Options{Store: unused{}})
	e.SetRules(rules)
	e.SetTables(tables.Set)
	return e.Decide(call, cmp.Or(tables.Now, time.Unix(0, 0)))
}

// unused is a store that remembers nothing.
type unused struct{}

func (unused) Do(r store.Request, results []store.Result) {
	counters := make([]*store.Counter, len(r.Ops))
	for i := range counters {
		counters[i] = &store.Counter{Annex: &store.Annex{Reservations: map[limits.RequestID]*store.Reservation{r.Ops[i].Request: {}}}}
	}
	store.Apply(r.Ops, r.Others, counters, store.Instant(r.Now), results)
}
