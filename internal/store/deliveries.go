package store

import "slices"

// Parcel is usage that one replica has counted by itself, from the instant [Action.At]. The operation's cost and Refunded
// are running totals, so sending it again adds only what is new. An origin sends a counter's parcels in the order of
// their numbers, and adds nothing to one once it has begun the next.
type Parcel struct {
	Origin   float64 // a whole number that stands for the process
	Number   float64
	Refunded float64
	Until    float64 // when it no longer counts, and so is no longer sent
}

// Deliveries is what a counter remembers so that each parcel counts once, and none from before a reset. It is stored
// beside the counter. The zero value remembers nothing.
type Deliveries struct {
	ResetAt, ResetUntil float64
	Latest              []Delivery // one for each origin. No element is ever overwritten, so copies may share them

	Changed bool // and so must be stored
}

// Delivery is as much of a parcel as has arrived.
type Delivery struct {
	Parcel
	Spent float64
}

// ExpiresAt is when the record can be forgotten.
func (d *Deliveries) ExpiresAt() float64 {
	at := d.ResetUntil
	for _, latest := range d.Latest {
		at = max(at, latest.Until)
	}
	return at
}

func (d *Deliveries) reset(a *Action, now float64) {
	d.ResetAt, d.ResetUntil, d.Changed = now, now+2*a.Period, true
}

// predates reports whether an action's cost was spent before the last reset.
func (d *Deliveries) predates(a *Action, now float64) bool {
	return a.At < d.ResetAt && now < d.ResetUntil
}

// receive notes a parcel, and returns what is new in it: to spend or, if negative, to refund.
func (d *Deliveries) receive(a *Action, now float64) (cost float64, fresh bool) {
	arrived, kept := Delivery{*a.Parcel, a.Cost}, []Delivery(nil)
	cost = arrived.Spent - arrived.Refunded
	for _, old := range d.Latest {
		switch {
		case old.Until <= now:
		case old.Origin != arrived.Origin:
			kept = append(kept, old)
		case old.Number < arrived.Number:
			arrived.Until = max(arrived.Until, old.Until) // It stands for the earlier parcels too.
		case old.Number > arrived.Number, old.Spent >= arrived.Spent && old.Refunded >= arrived.Refunded:
			return 0, false
		default:
			arrived.Until = max(arrived.Until, old.Until)
			cost -= old.Spent - old.Refunded
		}
	}
	d.Latest, d.Changed = slices.Clip(append(kept, arrived)), true
	return cost, true
}
