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

// Charge is usage to put on a meter's counter, into debt if need be. Without any it only reads the counter.
type Charge struct {
	Bucket  *Bucket // whose descriptor stands for the usage
	Meter   *Meter  // not Offline
	Cost    float64 // that counts from now
	Earlier []Dated // further usage; of a fixed window, only that of one which has ended
}

// Dated is usage that counts from an earlier time.
type Dated struct {
	Cost float64
	At   time.Time
}

// Total is all of the charge's usage.
func (c Charge) Total() float64 {
	total := c.Cost
	for _, d := range c.Earlier {
		total += d.Cost
	}
	return total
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
	readings := make([]Reading, 0, len(charges))
	for some := range slices.Chunk(charges, chargesAtOnce) {
		ops := make([]store.Op, 0, len(some))
		for _, c := range some {
			for _, d := range c.Earlier {
				ops = append(ops, backdating(c.Meter.op(d.Cost, now), e.last.storeTime(d.At)))
			}
			ops = append(ops, c.Meter.op(c.Cost, now))
		}
		_, results := e.withDeliveries(store.Request{Ops: ops, Split: true, Now: now}, nil)
		for _, c := range some {
			n := len(c.Earlier)
			for i, d := range c.Earlier {
				if err := results[i].Err; err != nil {
					e.owe(new(c.Meter.op(d.Cost, now)), err, true, d.At)
				}
			}
			readings = append(readings, e.reading(c, &ops[n], &results[n], now))
			ops, results = ops[n+1:], results[n+1:]
		}
	}
	return readings
}

// backdating returns the operation that records the cost of op as of an instant. It is never sent again, so its parcel is
// from no ledger and is forgotten at once.
func backdating(op store.Op, at float64) store.Op {
	op.Kind, op.At, op.Parcel = store.Deliver, at, &store.Parcel{Origin: -1}
	return op
}

// reading takes in the result of a charge's last operation.
func (e *Engine) reading(c Charge, op *store.Op, r *store.Result, now time.Time) Reading {
	if r.Err != nil {
		e.owe(op, r.Err, true, now)
		planned := &Planned{Op: *op, applied: applied{Limit: c.Meter.Limit}, failureMode: c.Meter.failureMode}
		return Reading{Result: e.lastKnown(*op, r.Err, now), Failure: e.modeOf(planned, r.Err)}
	}
	e.last.learn(op, r, false)
	if c.Meter.Limit.NotifyAt != nil {
		e.showCharge(c, *r)
	}
	return Reading{Result: *r}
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
	if !c.Meter.Limit.Algorithm.Traits().Calendar { // There the earlier usage is another window's.
		r.Before += c.Total() - c.Cost
	}
	for _, o := range e.options.Observers {
		if watcher, ok := o.(ChargeObserver); ok {
			watcher.ObserveCharge(c.Bucket.call(), new(c.Meter.outcome(r, "")))
		}
	}
}

func (b *Bucket) call() *limits.Call {
	return &limits.Call{Domain: b.Domain, Descriptors: []limits.Descriptor{{Entries: b.Entries}}}
}

func (m *Meter) op(cost float64, now time.Time) store.Op {
	op := store.Op{Counter: m.Counter, Action: store.Action{Kind: store.Force, Role: store.Advisory, Terms: termsOf(m.Limit, now)}}
	op.Cost, op.Need = min(cost, algo.MaxCost), 1
	switch {
	case cost == 0:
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
	v := b.verdict(newMemory(), r)
	defer v.Release()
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
	v.Statuses[0].Outcomes = v.Outcomes
	e.observe(b.call(), v, 0)
}

// verdict returns one for some requests, with room for their outcomes.
func (b *Bucket) verdict(m *memory, r Requests) *Verdict {
	m.statuses, m.outcomes = append(m.statuses[:0], b.status), slices.Grow(m.outcomes[:0], len(b.Meters))
	m.verdict = Verdict{
		Rules: b.rules, Domain: b.rules.Domain(b.Domain), Bucket: true, Count: r.Count, Span: r.Span,
		Statuses: m.statuses, Outcomes: m.outcomes, memory: m,
	}
	return &m.verdict
}

func (m *Meter) outcome(r store.Result, failure limits.FailureMode) Outcome {
	return Outcome{
		Limit: m.Limit, Counter: m.Counter, Role: m.Role, Group: m.Group, Cost: m.Cost, Capacity: float64(m.Limit.Capacity()),
		Failure: failure, Result: r,
	}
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
