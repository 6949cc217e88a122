package ledger

import (
	"slices"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/store"
)

// account is one counter's undelivered usage.
type account struct {
	terms      algo.Terms // of the latest charge
	refundable bool
	parcels    []parcel // by number
}

// parcel is usage that can be counted as of one instant without holding a client to more than it has used: that of one
// fixed window, of a tenth of a sliding one, or of a time in which a bucket would not have refilled it.
type parcel struct {
	number          float64
	at              float64 // of its first charge
	closes          float64 // when it stops taking charges
	until           float64 // when it stops counting
	spent, refunded float64
	delivered       float64 // what the store is known to have of the difference
	sealed          bool    // a part has been delivered. A bucket would drain later charges from the same instant again
}

// takes reports whether the latest parcel is the one for a charge at that instant.
func (a *account) takes(at float64) bool {
	if len(a.parcels) == 0 {
		return false
	}
	p := &a.parcels[len(a.parcels)-1]
	earlierWindow := at < p.at && !a.terms.Algorithm.Traits().Refills && closing(&a.terms, at) != p.closes
	return at < p.closes && !earlierWindow && !p.sealed
}

// closing returns the end of the window, or the tenth of one, that holds an instant.
func closing(t *algo.Terms, at float64) float64 {
	if t.Algorithm.Traits().Calendar {
		return t.WindowEnd(at)
	}
	return t.TenthStart(at + t.Period/10)
}

func (a *account) begin(op *store.Op, number, at float64) {
	p := parcel{number: number, at: at, closes: closing(&op.Terms, at), until: at + op.Period}
	if op.Algorithm.Traits().Calendar {
		p.until = p.closes + min(op.Retain, op.Period)
	}
	a.parcels = append(a.parcels, p)
}

func (a *account) add(op *store.Op, at float64) {
	a.terms, a.refundable = op.Terms, op.Refundable
	p := &a.parcels[len(a.parcels)-1]
	if op.Kind == store.Refund {
		p.refunded = min(p.refunded+op.Cost, algo.MaxTotal)
		return
	}
	p.spent = min(p.spent+op.Cost, algo.MaxTotal)
	if op.Algorithm.Traits().Refills { // Debt stops at one budget, which bounds how long a flood can count.
		p.closes = min(p.at+p.spent*op.Period/op.Amount, at+2*op.Capacity*op.Period/op.Amount, at+store.Micros(limits.MaxPeriod))
		p.until = max(p.until, p.closes)
	}
}

// prune drops the parcels that no longer count, and returns how many.
func (a *account) prune(now float64) int {
	for i := range a.parcels {
		if p := &a.parcels[i]; a.terms.Algorithm.Traits().Calendar && p.closes <= now { // A refund must not reach the next window.
			p.refunded = min(p.refunded, p.spent)
		}
	}
	had := len(a.parcels)
	a.parcels = slices.DeleteFunc(a.parcels, func(p parcel) bool { return p.until <= now || a.refilled(&p, now) })
	return had - len(a.parcels)
}

// refilled reports whether a bucket has made up for all of a parcel, so that delivering it would change nothing.
func (a *account) refilled(p *parcel, now float64) bool {
	return a.terms.Algorithm.Traits().Refills && p.closes <= now && p.refunded <= p.spent
}

// appendOps appends an operation for each parcel, in their order, up to roundOps.
func (a *account) appendOps(ops []store.Op, counter limits.CounterID, origin float64) []store.Op {
	for _, p := range a.parcels[:min(len(a.parcels), roundOps)] {
		op := store.Op{Counter: counter, Action: store.Action{
			Kind: store.Deliver, Role: store.Advisory, Refundable: a.refundable, Terms: a.terms, At: p.at,
			Parcel: &store.Parcel{Origin: origin, Number: p.number, Refunded: p.refunded, Until: p.until},
		}}
		op.Cost, op.Need = p.spent, 1
		ops = append(ops, op)
	}
	return ops
}

// acknowledge notes that the store has a parcel as op had it, and reports whether that was all of it.
func (a *account) acknowledge(op *store.Op) bool {
	i := slices.IndexFunc(a.parcels, func(p parcel) bool { return p.number == op.Parcel.Number })
	if i < 0 {
		return false
	}
	p := &a.parcels[i]
	if p.spent > op.Cost || p.refunded > op.Parcel.Refunded {
		p.delivered, p.sealed = op.Cost-op.Parcel.Refunded, true
		return false
	}
	a.parcels = slices.Delete(a.parcels, i, i+1)
	return true
}
