package store

import (
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
)

// Op is one thing to do to one counter. Nothing changes it once it is planned.
type Op struct {
	Counter limits.CounterID
	// Request, if not 0, has a Take open a reservation under this ID, and an Undo, a Settle or a Release end it. The action
	// must have a Lease.
	Request limits.RequestID
	Group   Group
	// HeldUntil, if not 0, says that the store has charged Estimate for what a Settle ends, and when it forgets that.
	HeldUntil, Estimate float64
	Action
}

// AsOf returns the operation to send at an instant. Once a reservation has lapsed its estimate stands, and its Settle charges
// the excess. Before that, one that is gone has been settled or reset.
func (op Op) AsOf(now float64) Op {
	if op.HeldUntil != 0 && now >= op.HeldUntil {
		op.Unreserved = max(op.Cost-op.Estimate, 0)
	}
	return op
}

// Action is an operation without its counter, which many clients' operations have in common. Times are in microseconds.
type Action struct {
	Kind Kind
	Role Role
	// Refundable says that a refund may follow, so that cost which debt has no room for must be noted. See [RefundGuard].
	Refundable bool
	// NoOffence says that lacking room starts no cooldown. One that is running still applies.
	NoOffence bool
	// Unique says that no other request has the reservation's ID, and that no settle follows a refusal.
	Unique bool

	algo.Terms
	Cooldown   float64 // 0 neither starts one nor heeds one that is running
	Escalation *limits.Escalation
	Lease      float64 // if not 0, the counter's [Leases] are read. Reservations, places and an escalation need them

	Window     float64 // of an Undo: the Result.Window of the charge
	Unreserved float64 // of a Settle: what to spend if it ends no reservation
	At         float64 // of a Settle or a Deliver that has had to wait: when its cost was spent, by the store's clock
	Parcel     *Parcel // of a Deliver
}

// ReadsDeliveries reports whether the action needs the counter's [Deliveries].
func (a *Action) ReadsDeliveries() bool { return a.At != 0 || a.Kind == Clear }

// CooldownAfter returns the cooldown that follows so many earlier offences.
func (a *Action) CooldownAfter(offences int) float64 {
	switch {
	case a.NoOffence:
		return 0
	case a.Escalation == nil || offences == 0:
		return a.Cooldown
	default:
		return Micros(a.Escalation.Later[min(offences, len(a.Escalation.Later))-1])
	}
}

// Kind is what an operation does.
type Kind uint8

// The kinds. Those up to Peek need room, and the first three start the cooldown if they lack it.
const (
	Take      Kind = iota + 1 // spends the cost if it fits, its group has room and the call passes
	Force                     // spends the cost whatever happens, into debt if need be
	ForceOnce                 // is a Force, unless the counter is in debt already; so a flood past a limit has nothing to write
	Peek                      // says whether the cost fits, and changes nothing
	Refund                    // gives a client's cost back, to the latest spending
	Undo                      // takes back an earlier Take, from the window that it went to
	Clear                     // forgets usage, cooldown, reservations and offences, but not a retained count
	Settle                    // ends a reservation, and puts the cost in its estimate's place
	Release                   // ends a reservation and lets its estimate stand; its cost must be 0
	Deliver                   // records a [Parcel] before the rest of the request is judged, and any cooldown that it brings
)

// Settles reports whether an operation of this kind is the second half of a reservation.
func (k Kind) Settles() bool { return k == Settle || k == Release }

// NeedsRoom reports whether an operation of this kind can fail to fit.
func (k Kind) NeedsRoom() bool { return k <= Peek }

// Undoing returns the operation that takes back what op has spent, going by its result.
func (op Op) Undoing(r *Result) Op {
	op.Kind, op.Role, op.Group, op.Window = Undo, Advisory, 0, r.Window
	if !r.Reserved {
		op.Request = 0
	}
	return op
}
