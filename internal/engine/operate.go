package engine

import (
	"cmp"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/store"
)

// Inspect reads the counters of a call's descriptors, and changes none. Each outcome is that of a cost of 1.
func (e *Engine) Inspect(call *limits.Call, now time.Time) (*Verdict, error) {
	return e.operate(e.policyAt(now), call, now, store.Peek, nil)
}

// CostOf gives what a call would cost a limit on one of its counters: at least 1.
type CostOf func(*limits.Limit, limits.CounterID) float64

// InspectAt is [Engine.Inspect] with each outcome that of another cost.
func (e *Engine) InspectAt(call *limits.Call, now time.Time, cost CostOf) (*Verdict, error) {
	return e.operate(e.policyAt(now), call, now, store.Peek, cost)
}

// Reset clears the usage, cooldown, offences and reservations of a call's descriptors, in the store and in this replica.
func (e *Engine) Reset(call *limits.Call, now time.Time) (*Verdict, error) {
	// A counter that an override has set aside is back in use when that ends.
	return e.operate(e.policyAt(now).counting(), call, now, store.Clear, nil)
}

func (e *Engine) operate(p *policy, call *limits.Call, now time.Time, kind store.Kind, cost CostOf) (*Verdict, error) {
	m := newMemory()
	call = phased(m, p, call, now)
	matched := p.match(m, call, now)
	for i, a := range matched.applied {
		if kind == store.Clear && a.Limit.Blocked() {
			matched.applied[i].Limit = a.Limit.BeforeRow()
		}
	}
	plan := matched.plan(m, call, now, planOptions{only: kind})
	if cost != nil {
		for i := range plan {
			plan[i].Need = cost(plan[i].Limit, plan[i].Counter)
		}
	}
	e.adopt(call, plan, now)
	var ifFailed map[int]func()
	if kind == store.Clear {
		ifFailed = e.forget(plan, now)
	}
	c := e.coordinator(m, plan, now, call)
	c.forOperator = true
	results := c.run()
	for i, failed := range ifFailed {
		if results[i].Err != nil {
			failed()
		}
	}
	for i := range results {
		if err := results[i].Err; err != nil {
			return nil, err
		}
	}
	return conclude(m, matched, plan, results, false), nil
}

// forget clears all that this replica has of a plan's counters. It returns what to call for an operation that the store fails.
func (e *Engine) forget(plan Plan, now time.Time) (ifFailed map[int]func()) {
	ifFailed = map[int]func(){}
	for i := range plan {
		if op := plan[i].Op; !plan[i].Offline && e.options.Fallback != nil {
			e.last.forget(op.Counter)
			ifFailed[i] = e.ledger.Forget(&op, now)
			e.options.Fallback.Do(store.Request{Ops: []store.Op{op}, Now: now}, make([]store.Result, 1))
		}
	}
	return ifFailed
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
