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

	"envoy-rls/internal/ledger"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/store"
)

// DefaultCounters is the usual [Options.Counters].
const DefaultCounters = 150_000

// Options are the parts of an [Engine]. Only Store is required.
type Options struct {
	Store store.Store
	// Fallback counts this replica's shares while Store cannot answer, and is needed if Store can fail. With it the engine
	// remembers the last state of up to Counters counters, and keeps a ledger of as many. 0 means DefaultCounters.
	Fallback Shares
	Counters int
	// Dropped hears of usage that the ledger has lost, and must not block.
	Dropped func(ledger.Loss)
	// RepeatRefusals lets a refusal be repeated for [RefusalLife] without asking Store. It needs a Fallback.
	RepeatRefusals bool
	// AwaitPlaces lets a reserve that finds no place wait for one, in real time.
	AwaitPlaces bool

	// Replicas says how many replicas share the limits. Without it there is one.
	Replicas func() int
	// MaxHeld is how many replies all replicas together may be delaying. 0 means DefaultMaxHeld.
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

// Engine decides calls for one replica. It holds the rules, tables and overrides in force, while usage is in the store,
// so any number of engines on one store admit what a single one would.
//
// A front end decodes a request into a [limits.Call], hands it to [Engine.Decide], and encodes the [Verdict]. Deciding
// never fails: where the store does, the limit's failure mode answers. An Engine is safe for concurrent use, and starts
// no goroutine.
type Engine struct {
	options  Options
	holds    holdBudget
	last     lastStates
	stakes   stakes
	ledger   *ledger.Ledger
	refunded refundedLimits

	changing sync.Mutex // held while a new policy is made from the last
	policy   atomic.Pointer[policy]
}

// New returns an engine that has no rules.
func New(options Options) *Engine {
	options.MaxHeld = cmp.Or(options.MaxHeld, DefaultMaxHeld)
	e := &Engine{options: options}
	if options.Fallback != nil {
		e.last.size = cmp.Or(options.Counters, DefaultCounters)
	}
	e.ledger = ledger.New(ledger.Options{
		Store: options.Store, Size: e.last.size, StoreTime: e.last.storeTime, Dropped: options.Dropped,
		Heard: func(op *store.Op, r *store.Result) { e.last.learn(op, r, false) },
	})
	e.policy.Store(&policy{rules: limits.NewRuleSet()})
	return e
}

// Ledger returns the usage that the store has not heard of. Whoever runs the engine must have it delivered.
func (e *Engine) Ledger() *ledger.Ledger { return e.ledger }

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

// InForce returns the rules and the tables that a call would meet now.
func (e *Engine) InForce() (*limits.RuleSet, table.View) { return e.Rules(), e.Tables().At(time.Now()) }

// Replicas is how many replicas share the limits, as last known.
func (e *Engine) Replicas() int {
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
	var v *Verdict
	var waited time.Duration
	if matched.mayWait() && !e.options.Shadow {
		v, waited = e.decideWaiting(m, call, matched, now)
	} else {
		v = e.decide(m, call, matched, now, e.planOptions())
	}
	v.Report = !slices.ContainsFunc(call.Descriptors, func(d limits.Descriptor) bool { return !d.Reports() })
	e.observe(call, v, time.Since(now)-waited)
	return v
}

func (e *Engine) decide(m *memory, call *limits.Call, matched matched, now time.Time, options planOptions) *Verdict {
	plan := matched.plan(m, call, now, options)
	e.adopt(matched.rules, call, plan, now)
	results := e.coordinator(m, plan, now, call).run()
	return conclude(m, matched, plan, results, e.options.Shadow)
}

func (e *Engine) planOptions() planOptions {
	return planOptions{allQuotas: e.options.Quota, stopAtDebt: e.options.StopAtDebt, refunded: &e.refunded}
}

// adopt brings counters up to usage that is stored elsewhere.
func (e *Engine) adopt(rules *limits.RuleSet, call *limits.Call, plan Plan, now time.Time) {
	if e.options.Adopter != nil {
		e.options.Adopter.Adopt(call, plan, now)
	}
	if rules.HasFormerCounters && e.options.Fallback != nil { // Memory holds nothing from an earlier release.
		e.moveFormerUsage(call, plan, now)
	}
}

func (e *Engine) observe(call *limits.Call, v *Verdict, took time.Duration) {
	for _, o := range e.options.Observers {
		o.Observe(call, v, took)
	}
}
