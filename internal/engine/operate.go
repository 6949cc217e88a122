package engine

import (
	"cmp"
	"time"

	"envoy-rls/internal/ledger"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/store"
)

// Inspect reads the counters of a call's descriptors, and changes none. Each outcome is that of a cost of 1.
func (e *Engine) Inspect(call *limits.Call, now time.Time) (*Verdict, error) {
	return e.InspectAt(call, now, nil)
}

// CostOf gives what a call would cost a limit on one of its counters: at least 1.
type CostOf func(*limits.Limit, limits.CounterID) float64

// InspectAt is [Engine.Inspect] with each outcome that of another cost.
func (e *Engine) InspectAt(call *limits.Call, now time.Time, cost CostOf) (*Verdict, error) {
	m, p := newMemory(), e.policyAt(now)
	call = phased(m, p, call, now)
	matched := p.match(m, call, now)
	plan := matched.plan(m, call, now, planOptions{only: store.Peek})
	for i := 0; i < len(plan) && cost != nil; i++ {
		plan[i].Need = cost(plan[i].Limit, plan[i].Counter)
	}
	e.adopt(matched.rules, call, plan, now)
	return concludeForOperator(m, matched, plan, e.coordinator(m, plan, now, call).runForOperator())
}

// Reset clears the usage, cooldown, offences and reservations of a call's descriptors, in the store and in this replica.
func (e *Engine) Reset(call *limits.Call, now time.Time) (*Verdict, error) {
	// A counter that an override or a row has set aside is back in use when that ends.
	m, p := newMemory(), e.policyAt(now).counting()
	call = phased(m, p, call, now)
	matched := p.match(m, call, now)
	for i, a := range matched.applied {
		if a.Limit.Blocked() {
			matched.applied[i].Limit = a.Limit.BeforeRow()
		}
	}
	plan := matched.plan(m, call, now, planOptions{only: store.Clear})
	e.adopt(matched.rules, call, plan, now)
	undelivered := make([]ledger.Loss, len(plan))
	for i := range plan {
		undelivered[i] = e.forget(&plan[i], now)
	}
	results := e.coordinator(m, plan, now, call).runForOperator()
	for i := range results {
		if results[i].Err != nil && undelivered[i] != (ledger.Loss{}) && e.options.Dropped != nil {
			e.options.Dropped(undelivered[i])
		}
	}
	return concludeForOperator(m, matched, plan, results)
}

// forget clears all that this replica has of a counter. It returns what is lost if the store then keeps the counter.
func (e *Engine) forget(p *Planned, now time.Time) ledger.Loss {
	if p.Offline || e.options.Fallback == nil {
		return ledger.Loss{}
	}
	e.last.forget(p.Counter)
	loss := e.ledger.Forget(&p.Op, now) // First, or the share would start from it again.
	e.options.Fallback.Do(store.Request{Ops: []store.Op{p.Op}, Now: now}, make([]store.Result, 1))
	return loss
}

func (c *coordinator) runForOperator() []result {
	c.forOperator = true
	return c.run()
}

// concludeForOperator gives no verdict unless the store has answered for every counter.
func concludeForOperator(m *memory, matched matched, plan Plan, results []result) (*Verdict, error) {
	for i := range results {
		if err := results[i].Err; err != nil {
			return nil, err
		}
	}
	return conclude(m, matched, plan, results, false), nil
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
		counters[i] = store.NewCounter(store.State{}, &r.Ops[i])
	}
	store.Apply(r.Ops, r.Others, counters, store.Instant(r.Now), results)
}
