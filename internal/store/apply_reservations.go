package store

// The steps of [Apply] that end a charge or a reservation.

func (v *view) places() bool { return v.leases != nil && v.terms.Algorithm.Traits().Places }

func (v *view) countPlaces() {
	if v.places() {
		v.Used = v.leases.Open
	}
}

// awaitsSettles reports whether settled usage alone would leave room. It may then come back at any moment.
func (v *view) awaitsSettles() bool {
	return v.leases != nil && !v.places() && v.leases.Estimates > 0 && v.left()+v.leases.Estimates >= v.op.Need
}

func (v *view) undo() {
	held := v.op.Request == 0 || v.leases.withdraw(v.op, v.now)
	if held && !v.places() {
		v.giveBack(v.op.Cost, v.op.Window)
	}
}

func (v *view) settle(r *Result) {
	s := v.leases.settle(v.op, v.now)
	r.Reserved, r.Unmatched = s.ended, s.unmatched
	switch {
	case v.places(), s.more == 0:
	case s.more < 0:
		v.returnEstimate(-s.more, s.window)
	case v.op.At == 0:
		v.spend(s.more, r)
	case !v.counter.Deliveries.predates(&v.op.Action, v.now):
		v.backdate(s.more)
	}
}

func (v *view) returnEstimate(cost, window float64) {
	if whole(v.usage) && v.terms.Retain == 0 {
		return
	}
	before := v.arithmetic.ExpiresAt(v.usage, v.terms)
	v.giveBack(cost, window)
	if v.terms.Algorithm.Traits().Refills {
		v.leases.Returned += before - v.arithmetic.ExpiresAt(v.usage, v.terms)
	}
}
