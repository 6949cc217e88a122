package engine

import (
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/store"
)

// Plan is the operations that a call needs, one for each limit, in the order of its descriptors. Nothing changes it once it
// is made.
type Plan []Planned

// Planned is an operation, and what it is for.
type Planned struct {
	store.Op
	applied
	Offline bool // its limit is 0, and it has no debt to record, so no store is asked

	failureMode limits.FailureMode
	report      bool // a Take whose cost may be a report after the response; see [coordinator.chargeReports]
	repeats     bool // an earlier operation has the same counter
}

type planOptions struct {
	allQuotas  bool
	noHold     bool // leaky buckets must admit the call at once or not at all
	patient    bool // a reserve that finds no place will be tried again
	stopAtDebt bool
	refunded   *refundedLimits
	only       store.Kind // if set, every operation is of this kind, at no cost
}

// planner makes one call's plan.
type planner struct {
	planOptions
	call        *limits.Call
	now         time.Time
	domain      *limits.Domain
	quotaIsSure bool
	reserves    bool // an earlier operation does

	taken map[limits.CounterID]float64 // by the operations so far; nil if no counter can come twice
}

func (m matched) plan(mem *memory, call *limits.Call, now time.Time, options planOptions) Plan {
	p := planner{planOptions: options, call: call, now: now, domain: m.domain, quotaIsSure: m.quotaIsSure(call, options.allQuotas)}
	if len(call.Descriptors) > 1 {
		p.taken = mem.taken
		clear(p.taken)
	}
	mem.plan = mem.plan[:0]
	for _, a := range m.applied {
		if a.counts() {
			mem.plan = append(mem.plan, Planned{applied: a})
			p.complete(&mem.plan[len(mem.plan)-1])
		}
	}
	return mem.plan
}

// complete works out the operation for a limit.
func (p *planner) complete(op *Planned) {
	l, d := op.Limit, &p.call.Descriptors[op.Descriptor]
	traits := l.Algorithm.Traits()
	op.Counter, op.failureMode = l.Counter(p.call.Domain, d.Entries), settingsOf(p.domain, l).FailureMode
	op.Role, op.Group = p.roleOf(l), op.group
	if d.Group != 0 && op.Role == store.Quota {
		op.Group = store.Group(d.Group)
	}
	op.Terms = termsOf(l, p.now)
	op.Cost = min(float64(p.call.CostOf(d))*float64(l.Cost), algo.MaxCost)
	if d.Guessed {
		op.Cost = min(op.Cost, op.Capacity)
	}
	op.Cooldown, op.NoOffence = store.Micros(l.Cooldown), l.SparesOthers()
	if traits.Holds {
		p.allowHold(op)
	}
	if d.Phase != 0 || traits.Places || l.Cooldown > 0 || p.only != 0 {
		p.useLeases(op, d)
	}
	p.chooseKind(op, d)

	// As in envoyproxy/ratelimit, a fixed window of 0 runs up a debt, which a greater amount on its counter inherits.
	op.Offline = l.Amount == 0 && (!traits.DeepDebt || l.Charge != limits.ChargeAlways || op.Cost == 0 || l.Blocked() || d.Phase != 0)
	p.workOutNeed(op)
}

func (p *planner) chooseKind(op *Planned, d *limits.Descriptor) {
	l := op.Limit
	always := l.Charge == limits.ChargeAlways && d.Phase == 0
	forced := always || l.Charge == limits.ChargeMixed && d.OwnCost && d.Phase == 0
	op.Refundable = always && !l.SparesOthers() && !l.Algorithm.Traits().DeepDebt
	switch {
	case p.only != 0:
		op.Kind, op.Role, op.Group, op.Cost, op.Refundable = p.only, store.Advisory, 0, 0, false
	case d.Phase == limits.Settle:
		settle(op, d)
	case d.Refund && always && !l.SparesOthers():
		op.Kind = store.Refund
		p.refunded.add(p.domain, l)
	case d.Refund: // Envoy also refunds calls that were refused, and so never charged.
		op.Kind, op.Cost = store.Refund, 0
	case !forced:
		op.Kind = store.Take
	case l.SparesOthers():
		op.Kind, op.report = store.Take, op.Cost > 0 && mayBeReport(p.call)
	case p.stopAtDebt && !d.OwnCost && (op.Cost <= op.Capacity || l.Amount == 0) && !p.refunded.has(p.domain, l):
		op.Kind = store.ForceOnce
	default:
		op.Kind = store.Force
	}
}

// workOutNeed adds the costs of the call's earlier operations on the same counter.
func (p *planner) workOutNeed(op *Planned) {
	var taken float64
	taken, op.repeats = p.taken[op.Counter]
	switch {
	case !op.Kind.NeedsRoom():
		op.Need = 1
	case op.Cost == 0 && p.reserves: // A look beside a reserve stands in for it, should Envoy drop that, and needs no more room.
		op.Need = max(taken, 1)
	default:
		op.Need = taken + max(op.Cost, 1)
		taken = min(taken+op.Cost, algo.MaxTotal)
	}
	if p.taken != nil && !op.Offline {
		p.taken[op.Counter] = taken
	}
}

func (p *planner) roleOf(l *limits.Limit) store.Role {
	switch quota := p.allQuotas && !l.Listed() || l.Quota; {
	case !l.Enforced(), quota && p.quotaIsSure:
		return store.Advisory
	case quota:
		return store.Quota
	default:
		return store.Enforced
	}
}

func termsOf(l *limits.Limit, now time.Time) algo.Terms {
	t := algo.Terms{Algorithm: l.Algorithm, Amount: float64(l.Amount), Period: store.Micros(l.Period()), Capacity: float64(l.Capacity())}
	if l.Algorithm.Traits().Places {
		t.Period = store.Micros(placeWait)
	}
	if l.Retain > 0 { // A count can be read only during the next window, and no calendar makes one twice its period.
		t.Retain = min(store.Micros(l.Retain), 2*t.Period)
	}
	t.Billing = l.Billing(now)
	if l.Zone != nil {
		t.Boundaries = l.Boundaries(now)
	}
	if l.Algorithm.Traits().Holds {
		t.MaxHold = store.Micros(l.MaxWait)
	}
	return t
}
