package store

import (
	"math"
	"sync"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
)

// State is all that is stored under a counter's own key. The zero State is an unused counter.
type State struct {
	algo.State
	CooldownEnd float64
	Guard       RefundGuard
}

// ExpiresAt is when the state can be forgotten, going by the terms of the operation that last changed it.
func (s *State) ExpiresAt(t *algo.Terms) float64 {
	return max(t.Algorithm.Arithmetic().ExpiresAt(&s.State, t), s.CooldownEnd)
}

// Counter is a counter while requests are applied to it.
type Counter struct {
	State
	Changed bool // and so must be stored

	// Each is needed if an operation reads it.
	Leases     *Leases
	Deliveries *Deliveries
}

// NewCounter returns a counter in that state, with empty records of the kinds that op reads.
func NewCounter(s State, op *Op) *Counter {
	c := &Counter{State: s}
	if op.Lease != 0 {
		c.Leases = &Leases{Reservations: map[limits.RequestID]*Reservation{op.Request: {}}}
	}
	if op.ReadsDeliveries() {
		c.Deliveries = new(Deliveries)
	}
	return c
}

// Apply decides a request at the instant now, and reports whether its call passes. counters[i] is the counter of ops[i],
// and operations on one counter share it. The result of ops[i] goes to results[i].
//
// Every operation is judged against the state that the call found, and only then is anything spent. The scripts in Redis
// repeat the part that changes counters, and their caller runs Apply on the states that they found to learn all the rest.
func Apply(ops []Op, others Tally, counters []*Counter, now float64, results []Result) (passed bool) {
	v := views.Get().(*view)
	defer views.Put(v)
	for i := range ops {
		if ops[i].Kind == Deliver {
			v.open(counters[i], &ops[i], now)
			v.deliver()
			v.save()
		}
	}

	var full FullGroups
	for i := range ops {
		v.open(counters[i], &ops[i], now)
		results[i] = v.judge()
		full.Add(ops[i].Group, results[i].Fits)
	}
	for i := range ops {
		others.Add(ops[i].Role, full.HasRoom(ops[i].Group, results[i].Fits))
	}
	passed = others.Passes()

	several := len(ops) > 1 // Otherwise the view is still open.
	for i := range ops {
		if several {
			v.open(counters[i], &ops[i], now)
		}
		v.conclude(passed && full.HasRoom(ops[i].Group, results[i].Fits), &results[i])
	}
	for i := range ops {
		if several {
			v.open(counters[i], &ops[i], now)
		}
		v.forecast(&results[i])
	}
	return passed
}

// view is a copy of a counter's state, brought up to now by the terms of one operation.
type view struct {
	State
	changed bool

	counter    *Counter
	op         *Op
	leases     *Leases // not a copy; nil unless the operation reads them
	terms      *algo.Terms
	usage      *algo.State
	arithmetic algo.Arithmetic
	now        float64
}

// views saves an allocation: the arithmetic is behind an interface, so a view cannot live on the stack.
var views = sync.Pool{New: func() any { return new(view) }}

func (v *view) open(c *Counter, op *Op, now float64) {
	*v = view{State: c.State, counter: c, op: op, terms: &op.Terms, usage: &v.State.State, arithmetic: op.Algorithm.Arithmetic(), now: now}
	if v.At-now > op.Horizon() {
		v.State = State{}
	}
	v.arithmetic.Advance(v.usage, v.terms, now)
	if op.Lease != 0 {
		v.leases = c.Leases
		v.leases.lapse(op.Lease, now)
		v.countPlaces()
	}
	if op.Refundable {
		v.Guard.lapse(v.usage, now)
	}
}

func (v *view) save() {
	if v.CooldownEnd <= v.now {
		v.CooldownEnd = 0 // An ended cooldown is not stored, so no step of the clock brings it back.
	}
	if v.changed {
		v.counter.State, v.counter.Changed = v.State, true
	}
}

func (v *view) judge() Result {
	cooling := v.cooling()
	return Result{Cooling: cooling, Fits: !v.op.Kind.NeedsRoom() || !cooling && v.fits()}
}

// conclude changes the counter. admitted says that the call passes, and that the operation's group has room.
func (v *view) conclude(admitted bool, r *Result) {
	op := v.op
	r.Before = v.left()
	offends := !r.Fits && v.offends()
	if offends && op.Kind != Peek {
		v.startCooldown()
	}
	switch op.Kind {
	case Take:
		v.take(admitted, r)
	case Force:
		v.force(r)
	case ForceOnce:
		if r.Before >= 0 {
			v.force(r)
		}
	case Peek:
		r.RefusalWrites = offends || op.Request != 0 && !op.Unique
	case Refund:
		v.refund(op.Cost)
	case Undo:
		v.undo()
	case Clear:
		v.clear()
	case Settle, Release:
		v.settle(r)
	case Deliver:
	}
	if op.Billing != nil && op.Kind.NeedsRoom() {
		v.bill(r)
	}
	v.save()
	if op.Kind == Clear {
		v.arithmetic.Advance(v.usage, v.terms, v.now)
	}
	v.countPlaces()
	r.Left, r.Used = v.left(), v.Used
}

// bill has any call, even a refused one, store its contract and the window's new end.
func (v *view) bill(r *Result) {
	marks, changed := v.Noted(v.terms, v.now)
	changed = changed || v.terms.Moved(v.counter.At) != v.counter.At
	if v.op.Kind == Peek {
		r.RefusalWrites = r.RefusalWrites || changed
		return
	}
	v.Marks, v.changed = marks, v.changed || changed
}

// offends reports whether the operation, which does not fit, is one that starts a cooldown.
func (v *view) offends() bool {
	return v.op.Cooldown > 0 && !v.op.NoOffence && !v.cooling() && v.op.Need <= v.op.Capacity && !v.awaitsSettles()
}

func (v *view) startCooldown() {
	v.CooldownEnd, v.changed = v.now+v.op.Cooldown, true
	if v.op.Escalation != nil {
		v.CooldownEnd = v.leases.offend(&v.op.Action, v.now)
	}
}

func (v *view) take(admitted bool, r *Result) {
	if admitted {
		v.spend(v.op.Cost, r)
	}
	switch {
	case v.op.Request == 0:
	case admitted:
		r.Reserved = v.leases.reserve(v.op, r.Window, v.now)
	default:
		v.leases.refuse(v.op, v.now)
	}
}

func (v *view) force(r *Result) {
	before := v.Used
	v.spend(v.op.Cost, r)
	if !v.op.Refundable || v.op.Cost == 0 {
		return
	}
	recorded := v.Used - before
	v.Guard.charged(recorded, v.op.Cost-recorded, v.now+v.op.Period)
	if r.Fits && recorded < v.op.Cost { // A share has passed more than it holds, so a refund cancels the excess first.
		v.Guard.Latest = 0
	}
}

func (v *view) spend(cost float64, r *Result) {
	if cost <= 0 || v.places() {
		return
	}
	if v.terms.Algorithm.Traits().Holds {
		r.Hold = until(v.arithmetic.ResetAt(v.usage, v.terms), v.now)
	}
	r.Window = v.arithmetic.Spend(v.usage, v.terms, cost, v.now)
	v.changed = true
}

func (v *view) refund(cost float64) {
	if cost == 0 || whole(v.usage) {
		return
	}
	if v.op.Refundable {
		cost = v.Guard.refund(cost)
	}
	v.giveBack(cost, 0)
}

func (v *view) giveBack(cost, window float64) {
	v.arithmetic.GiveBack(v.usage, v.terms, cost, window)
	if whole(v.usage) {
		v.Guard = RefundGuard{}
	}
	v.changed = true
}

// clear forgets the usage. A retained count is a record and holds nobody out, so it stays.
func (v *view) clear() {
	var cleared State
	if v.terms.Retain > 0 {
		cleared.Marks = v.Marks
	}
	v.State, v.changed = cleared, true
	v.counter.Deliveries.reset(&v.op.Action, v.now)
	if v.leases != nil {
		v.leases.clear(v.now)
	}
}

func (v *view) deliver() {
	cost, fresh := v.counter.Deliveries.receive(&v.op.Action, v.now)
	if !fresh || v.counter.Deliveries.predates(&v.op.Action, v.now) {
		return
	}
	if cost > 0 {
		v.backdate(cost)
	} else {
		v.refund(-cost)
	}
	if v.op.Billing != nil && v.terms.WindowEnd(v.op.At) > v.now {
		v.bill(nil)
	}
	if end := v.now + v.op.Cooldown; v.op.Cooldown > 0 && end > v.CooldownEnd {
		v.CooldownEnd, v.changed = end, true
	}
}

func (v *view) backdate(cost float64) {
	unrecorded := v.arithmetic.Backdate(v.usage, v.terms, cost, min(v.op.At, v.now), v.now)
	if v.op.Refundable {
		v.Guard.charged(0, unrecorded, v.now+v.op.Period)
	}
	v.changed = true
}

// settleWait is what a client is told to wait who would have room but for requests that are still running.
const settleWait = time.Second

func (v *view) forecast(r *Result) {
	if v.cooling() {
		r.CooldownFor = until(v.CooldownEnd, v.now)
	}
	fitsAt := v.now
	switch {
	case v.terms.Need > v.terms.Capacity:
		fitsAt = math.Inf(1)
	case !v.fits():
		fitsAt = v.arithmetic.FitsAt(v.usage, v.terms)
	}
	r.Wait = until(fitsAt, v.now)
	if v.leases != nil {
		v.leases.report(r)
		if !r.Fits && r.Wait != Never && v.op.Cooldown > 0 && v.awaitsSettles() {
			r.Wait = min(r.Wait, settleWait)
		}
	}
	r.Wait = max(r.Wait, r.CooldownFor)
	r.Reset = max(until(v.arithmetic.ResetAt(v.usage, v.terms), v.now), r.CooldownFor)
	if v.terms.Algorithm.Traits().Calendar {
		r.WindowEnd, r.Retained = v.At, v.Retained(v.terms)
	}
	r.After = Snapshot{State: v.State.State, CooldownEnd: v.CooldownEnd, At: v.now}
}

func (v *view) fits() bool { return v.arithmetic.Fits(v.usage, v.terms, v.now) }

func (v *view) left() float64 { return v.arithmetic.Left(v.usage, v.terms, v.now) }

// cooling binds only limits that have a cooldown, though others may share the counter.
func (v *view) cooling() bool { return v.op.Cooldown > 0 && v.now < v.CooldownEnd }

// Blocked is the result of an operation on a limit of 0, which needs no counter. Its reset is the end of the window,
// though no wait will help.
func Blocked(a Action, now float64) Result {
	return Result{Fits: !a.Kind.NeedsRoom(), Wait: Never, Reset: until(a.WindowEnd(now), now)}
}
