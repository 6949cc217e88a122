package engine

import (
	"slices"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/store"
)

// Bucket is what the rules make of a bucket of Envoy's quota filter, whose requests Envoy decides itself and reports
// afterwards. For those the engine's steps are taken apart, each at its own pace: [Engine.MatchBucket] matches and plans,
// [Engine.Charge] goes to the store, and [Engine.Record] tells the observers.
type Bucket struct {
	Domain  string
	Entries []limits.Entry // in the order of its rule's path
	Meters  []Meter        // none if nothing limits it
	// Unenforced says that it has a concurrency limit. That has no meter, since reports do not say when requests end.
	Unenforced bool

	rules  *limits.RuleSet
	status Status
}

// Meter is a counter that a bucket's requests draw on.
type Meter struct {
	Counter limits.CounterID
	Limit   *limits.Limit // with any row or override applied
	Cost    float64       // of one request
	Role    store.Role    // Advisory if it refuses nothing
	Group   store.Group   // quotas with the same one, other than 0, have room only together
	Shadow  bool          // it would refuse, but for a shadow mode

	// Offline says that there is no counter to ask. Either its limit is 0, or its table is unread and Failure answers.
	Offline bool
	Failure limits.FailureMode

	failureMode limits.FailureMode
}

// MatchBucket finds the limits of a bucket, whose entries have no order and no key twice.
func (e *Engine) MatchBucket(domain string, entries []limits.Entry, now time.Time) Bucket {
	m, p := newMemory(), e.policyAt(now)
	defer (&Verdict{memory: m}).Release()
	b := Bucket{Domain: domain, Entries: entries, rules: p.rules}
	for ordered := range p.paths.of(p.rules.Domain(domain)).Orders(entries) {
		call := &limits.Call{Domain: domain, Descriptors: []limits.Descriptor{{Entries: ordered}}}
		matched := p.match(m, call, now)
		if matched.statuses[0].Match == Unmatched {
			continue
		}
		b.Entries, b.status = ordered, matched.statuses[0]
		e.addMeters(&b, matched.plan(m, call, now, planOptions{allQuotas: e.options.Quota, refunded: &e.refunded}))
		break
	}
	return b
}

func (e *Engine) addMeters(b *Bucket, plan Plan) {
	for i := range plan {
		if op := &plan[i]; op.Algorithm.Traits().Places && op.Limit.Amount > 0 {
			b.Unenforced = true
		} else {
			b.Meters = append(b.Meters, e.meterOf(op))
		}
	}
}

func (e *Engine) meterOf(op *Planned) Meter {
	m := Meter{
		Counter: op.Counter, Limit: op.Limit, Cost: op.Cost, Role: op.Role, Group: op.Group, Shadow: op.Limit.Shadow,
		Offline: op.Limit.Amount == 0, failureMode: op.failureMode,
	}
	if op.unread {
		m.Offline, m.Failure = true, e.modeOf(op, ErrUnread)
		if m.Failure == limits.FailLocal { // Nothing counts a bucket's requests here.
			m.Failure = limits.FailOpen
		}
	}
	if e.options.Shadow && m.Role != store.Advisory {
		m.Role, m.Shadow = store.Advisory, true
	}
	return m
}

// Charge is usage to put on a meter's counter, into debt if need be. A cost of 0 only reads it.
type Charge struct {
	Bucket *Bucket // whose descriptor stands for the usage
	Meter  *Meter  // not Offline
	Cost   float64
}

// Reading is a counter's state after a charge.
type Reading struct {
	store.Result
	Failure limits.FailureMode // the mode that applies, if the store has failed. Result is then the counter's last state, with this replica's undelivered usage
}

// chargesAtOnce keeps a replica with many buckets from filling a shard's queue, which calls need too.
const chargesAtOnce = 256

// Charge carries out charges, each on its own. It starts no cooldown and heeds none. One that the store fails goes to the
// ledger, so the caller must not repeat it.
func (e *Engine) Charge(charges []Charge, now time.Time) []Reading {
	ops, results := make([]store.Op, len(charges)), make([]store.Result, len(charges))
	for i, c := range charges {
		ops[i] = c.op(now)
	}
	for start := 0; start < len(ops); start += chargesAtOnce {
		end := min(start+chargesAtOnce, len(ops))
		sent := e.ledger.Attach(ops[start:end:end], now)
		replies := make([]store.Result, len(sent))
		e.options.Store.Do(store.Request{Ops: sent, Split: true, Now: now}, replies)
		for n := end - start; n < len(sent); n++ {
			e.ledger.Acknowledge(&sent[n], &replies[n])
		}
		copy(results[start:end], replies)
	}
	readings := make([]Reading, len(charges))
	for i, c := range charges {
		if err := results[i].Err; err != nil {
			e.owe(&ops[i], err, true, now)
			readings[i].Result = e.lastKnown(ops[i], err, now)
			readings[i].Failure = e.modeOf(&Planned{Op: ops[i], applied: applied{Limit: c.Meter.Limit}, failureMode: c.Meter.failureMode}, err)
			continue
		}
		e.last.learn(&ops[i], &results[i], false)
		readings[i].Result = results[i]
		if c.Meter.Limit.NotifyAt != nil {
			e.showCharge(c, results[i])
		}
	}
	return readings
}

// lastKnown looks at a whole counter as this replica knows it.
func (e *Engine) lastKnown(op store.Op, err error, now time.Time) store.Result {
	at := e.last.storeTime(now)
	op.Kind, op.Cost = store.Peek, 0
	counter := store.NewCounter(e.opening(&op, &op.Terms, new(e.last.of(op.Counter)), 1, at), &op)
	var results [1]store.Result
	store.Apply([]store.Op{op}, store.Tally{}, []*store.Counter{counter}, at, results[:])
	results[0].Err = err
	return results[0]
}

func (e *Engine) showCharge(c Charge, r store.Result) {
	for _, o := range e.options.Observers {
		if watcher, ok := o.(ChargeObserver); ok {
			watcher.ObserveCharge(c.Bucket.call(), new(c.Meter.outcome(r, "")))
		}
	}
}

func (b *Bucket) call() *limits.Call {
	return &limits.Call{Domain: b.Domain, Descriptors: []limits.Descriptor{{Entries: b.Entries}}}
}

func (c Charge) op(now time.Time) store.Op {
	op := store.Op{Counter: c.Meter.Counter, Action: store.Action{Kind: store.Force, Role: store.Advisory, Terms: termsOf(c.Meter.Limit, now)}}
	op.Cost, op.Need = min(c.Cost, algo.MaxCost), 1
	switch {
	case c.Cost == 0:
		op.Kind = store.Peek
	case op.Algorithm.Traits().NoDebt: // Nothing else bounds its log or its queue.
		op.Kind, op.Cost = store.ForceOnce, min(op.Cost, op.Capacity)
	}
	return op
}

// Requests is what became of some of a bucket's requests.
type Requests struct {
	Count  uint64
	Span   time.Duration // that their report covers
	Effect Effect        // Admitted, Denied or WouldDeny
	Cause  int           // the meter that lacked room, unless they were Admitted
}

// Record shows reported requests to the observers, as one verdict that stands for all of them. readings has the latest of
// each of the bucket's meters.
func (e *Engine) Record(b *Bucket, r Requests, readings []Reading) {
	if r.Count == 0 || r.Effect != Admitted && len(b.Meters) == 0 {
		return
	}
	v := b.verdict(r.Count)
	v.Span = r.Span
	for i := range b.Meters {
		m := &b.Meters[i]
		o := m.outcome(store.Result{Fits: true, Before: readings[i].Left, Left: readings[i].Left}, readings[i].Failure)
		if r.Effect != Denied && o.Counted() {
			o.Effect = Admitted
		}
		v.Outcomes = append(v.Outcomes, o)
	}
	if i := slices.IndexFunc(v.Outcomes, func(o Outcome) bool { return o.Failure != "" }); i >= 0 {
		v.Reason, v.Cause = BackendFailure, &v.Outcomes[i]
	}
	if r.Effect != Admitted {
		v.blame(&v.Outcomes[r.Cause], r.Effect)
	}
	discountParts(v.Outcomes)
	e.show(b, v)
}

func (b *Bucket) verdict(requests uint64) *Verdict {
	return &Verdict{Rules: b.rules, Domain: b.rules.Domain(b.Domain), Bucket: true, Count: requests}
}

func (m *Meter) outcome(r store.Result, failure limits.FailureMode) Outcome {
	return Outcome{
		Limit: m.Limit, Counter: m.Counter, Role: m.Role, Group: m.Group, Cost: m.Cost, Capacity: float64(m.Limit.Capacity()),
		Failure: failure, Result: r,
	}
}

func (e *Engine) show(b *Bucket, v *Verdict) {
	v.Statuses = []Status{b.status}
	v.Statuses[0].Outcomes = v.Outcomes
	e.observe(b.call(), v, 0)
}

// blame makes one outcome the reason why reported requests were refused, or would have been.
func (v *Verdict) blame(o *Outcome, effect Effect) {
	o.Effect, o.Fits, o.Before, o.Left = effect, false, 0, 0
	switch {
	case effect == WouldDeny:
		o.Reason, v.Shadowed = ShadowRefusal, !o.Limit.Shadow
	case o.Failure != "":
		o.Reason, v.Code = BackendFailure, Refused
	default:
		o.Reason, v.Code = OverLimit, Refused
	}
	v.Reason, v.Cause = o.Reason, o
}
