package engine

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/store"
)

// Receipt names all that a call has reserved. It outlives the verdict, and holds none of the client's values. With it any
// replica can settle the call, whatever has become of the rules meanwhile.
type Receipt []Reservation

// Reservation is what a call has reserved under one limit.
type Reservation struct {
	Limit    *limits.Limit // nil in a receipt that has been parsed
	Estimate uint64

	ticket ticket
	undo   store.Op // zero in a receipt that has been parsed, or if nothing was taken
}

// ticket is a reservation as it is written. Its fields are exported for encoding/binary.
type ticket struct {
	Counter limits.CounterID
	Request limits.RequestID

	LimitIndex  int32
	LimitName   uint64 // a digest
	FailureMode uint8  // its position in limits.FailureModes
	Algorithm   algo.Algorithm

	InStore    bool // the store has charged the estimate
	Unrecorded bool // it must stay with the share

	Estimate, Amount, Period, Capacity, Retain, Lease float64
	HeldUntil                                         float64 // by the store's clock
	Boundaries                                        [3]float64
}

// Receipt returns what the verdict's call has reserved, which is mostly nothing.
func (v *Verdict) Receipt() (receipt Receipt) {
	c := &v.memory.coordination
	for i := range c.plan {
		p, r := &c.plan[i], &c.results[i]
		passedUncounted := r.failure == limits.FailOpen && v.Code == Allowed && !v.Shadowed && p.Amount > 0
		if p.Kind != store.Take || p.Request == 0 || !r.Spent() && !passedUncounted {
			continue
		}
		t := ticket{
			Counter: p.Counter, Request: p.Request, LimitIndex: int32(p.Limit.Index), LimitName: nameDigest(p.Limit),
			FailureMode: uint8(slices.Index(limits.FailureModes, p.failureMode)), Algorithm: p.Algorithm,
			InStore: r.from == fromStore, Unrecorded: p.unrecorded,
			Estimate: p.Cost, Amount: p.Amount, Period: p.Period, Capacity: p.Capacity, Retain: p.Retain, Lease: p.Lease, Boundaries: p.Boundaries,
		}
		if t.InStore && r.Reserved {
			t.HeldUntil = r.After.At + p.Lease
		}
		reservation := Reservation{Limit: p.Limit, Estimate: uint64(p.Cost), ticket: t}
		if r.Spent() {
			reservation.undo = p.Undoing(&r.Result)
		}
		receipt = append(receipt, reservation)
	}
	return receipt
}

func nameDigest(l *limits.Limit) uint64 { return xxhash.Sum64String(l.Label()) }

// Cancel undoes the reserves of a call whose answer its caller did not wait for, and so has no receipt of. A reserve under
// a request's own ID gives up only its places: Envoy may let the request through, and settle it after all.
func (e *Engine) Cancel(receipt Receipt, now time.Time) {
	for _, r := range receipt {
		op, to := r.undo, e.options.Store
		if op.Kind != store.Undo || !op.Unique && !op.Algorithm.Traits().Places {
			continue
		}
		if !r.ticket.InStore {
			op, to = shareOf(op, e.Replicas()), e.options.Fallback
		}
		var result [1]store.Result
		to.Do(store.Request{Ops: []store.Op{op}, Now: now}, result[:])
		if err := result[0].Err; err != nil {
			e.owe(&op, err, false, now)
		}
	}
}

// String gives the receipt as base64url.
func (r Receipt) String() string {
	var b []byte
	for i := range r {
		b, _ = binary.Append(b, binary.LittleEndian, &r[i].ticket) // It fails only for a type with no fixed size.
	}
	return base64.RawURLEncoding.EncodeToString(b)
}

// ErrReceipt says that a text is not a receipt of this service's.
var ErrReceipt = errors.New("the receipt is malformed")

// ParseReceipt reads what [Receipt.String] writes.
func ParseReceipt(text string) (receipt Receipt, err error) {
	b, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil {
		return nil, ErrReceipt
	}
	for len(b) > 0 {
		var t ticket
		n, err := binary.Decode(b, binary.LittleEndian, &t)
		if err != nil || !t.valid() || len(receipt) == limits.MaxDescriptors {
			return nil, ErrReceipt
		}
		receipt, b = append(receipt, Reservation{Estimate: uint64(t.Estimate), ticket: t}), b[n:]
	}
	return receipt, nil
}

// valid holds a ticket to the bounds that the arithmetic and the scripts rely on.
func (t *ticket) valid() bool {
	if !slices.Contains(algo.All, t.Algorithm) || t.Algorithm.Traits().Holds || t.Request == 0 || int(t.FailureMode) >= len(limits.FailureModes) {
		return false
	}
	within := func(least, most float64, numbers ...float64) bool {
		return !slices.ContainsFunc(numbers, func(n float64) bool { return !(least <= n && n <= most) || n != float64(int64(n)) })
	}
	longest := store.Micros(limits.MaxPeriod)
	return within(1, float64(t.Algorithm.Traits().MaxAmount), t.Amount, t.Capacity) && within(0, algo.MaxCost, t.Estimate) &&
		within(1, longest/1e6, t.Period/1e6) && within(1, longest, t.Lease) && within(0, 2*longest, t.Retain) &&
		within(0, 1<<53, t.HeldUntil, t.Boundaries[0], t.Boundaries[1], t.Boundaries[2])
}

// Settle puts the final costs, one for each reservation, in the place of a receipt's estimates. Doing so again changes nothing.
// Observers see it as a call that only settles, with descriptors that have no entries.
func (e *Engine) Settle(domain string, receipt Receipt, costs []uint64, now time.Time) {
	m, rules, at := newMemory(), e.Rules(), e.last.storeTime(now)
	m.call = limits.Call{Domain: domain, Descriptors: make([]limits.Descriptor, len(receipt))}
	m.plan, m.statuses = m.plan[:0], m.statuses[:0]
	for i := range receipt {
		t := &receipt[i].ticket
		l := t.limitIn(rules)
		m.call.Descriptors[i] = limits.Descriptor{Cost: costs[i], OwnCost: true, Phase: limits.Settle, Request: t.Request}
		m.statuses = append(m.statuses, Status{Match: Limited, Rule: l.Rule})
		if end := t.Boundaries[2]; end == 0 || at < end { // Otherwise it is windows too late to tell which one is running.
			m.plan = append(m.plan, Planned{
				Op: t.settle(min(float64(costs[i]), algo.MaxCost), at), failureMode: limits.FailureModes[t.FailureMode],
				applied: applied{Descriptor: i, Limit: l, unread: t.Unrecorded, unrecorded: t.Unrecorded},
			})
		}
	}
	results := e.coordinator(m, m.plan, now, &m.call).run()
	v := conclude(m, matched{rules: rules, domain: rules.Domain(domain), statuses: m.statuses}, m.plan, results, false)
	v.Report = true
	if v.Domain != nil {
		e.observe(&m.call, v, time.Since(now))
	}
	v.Release()
}

func (t *ticket) settle(cost, now float64) store.Op {
	op := store.Op{Counter: t.Counter, Request: t.Request, Action: store.Action{
		Kind: store.Settle, Role: store.Advisory, Unique: true, Lease: t.Lease,
		Terms: algo.Terms{
			Algorithm: t.Algorithm, Amount: t.Amount, Period: t.Period, Capacity: t.Capacity, Retain: t.Retain, Boundaries: t.Boundaries,
			Cost: cost, Need: 1,
		},
	}}
	switch {
	case t.Algorithm.Traits().Places:
	case !t.InStore:
		op.Unreserved = cost
	default:
		op.HeldUntil, op.Estimate = max(t.HeldUntil, 1), t.Estimate // One that was never held has long lapsed.
	}
	return op.AsOf(now)
}

// limitIn returns the ticket's limit, for observers to count by, or a stand-in if the rules no longer have it. It announces
// nothing, since nobody knows whose usage this is.
func (t *ticket) limitIn(rules *limits.RuleSet) *limits.Limit {
	if i := int(t.LimitIndex); i >= 0 && i < len(rules.Limits) && nameDigest(rules.Limits[i]) == t.LimitName {
		l := *rules.Limits[i]
		l.NotifyAt = nil
		return &l
	}
	rate := limits.Rate{Amount: uint64(t.Amount), Unit: limits.Second, Multiplier: uint32(t.Period / 1e6)}
	return &limits.Limit{Rate: rate, Algorithm: t.Algorithm, Cost: 1, Index: -1}
}
