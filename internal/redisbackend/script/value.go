package script

import (
	"encoding/binary"
	"math"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/store"
)

// doubles is a stored value, or the rest of one.
type doubles []byte

const doubleSize = 8

func (d *doubles) count() int { return len(*d) / doubleSize }

func (d *doubles) peek() float64 { return math.Float64frombits(binary.LittleEndian.Uint64(*d)) }

func (d *doubles) next() (number float64) {
	number, *d = d.peek(), (*d)[doubleSize:]
	return number
}

// decodeState reads a value as the scripts do. The package comment has the format.
func decodeState(value doubles, algorithm algo.Algorithm) (s store.State) {
	if value.count() < 3 || len(value)%doubleSize != 0 {
		return s
	}
	s.At, s.Used, s.Extra = value.next(), value.next(), value.next()
	if value.count() > 0 {
		s.CooldownEnd = value.next()
	}
	if algorithm == algo.SlidingLog {
		s.Used, s.Marks = float64(value.count()), make([]algo.Mark, value.count())
		for i := range s.Marks {
			s.Marks[i] = algo.Mark{At: value.next(), Total: float64(i + 1)}
		}
		return s
	}
	if value.count() >= 5 && value.peek() < 0 {
		if guard := (store.RefundGuard{Waived: -1 - value.next(), WaivedUntil: value.next(), Latest: value.next()}); guard.Waived > 0 {
			s.Guard = guard
		}
		value = value[2*doubleSize:] // These no longer mean anything.
	}
	if value.count() > 0 {
		s.Marks = make([]algo.Mark, value.count()/2)
		for i := range s.Marks {
			s.Marks[i] = algo.Mark{At: value.next(), Total: value.next()}
		}
	}
	return s
}

func decodeLeases(value doubles) *store.Leases {
	x := &store.Leases{Reservations: map[limits.RequestID]*store.Reservation{}}
	if value.count() < 6 || len(value)%(2*doubleSize) != 0 {
		return x
	}
	x.At, x.Generation, x.Open = value.next(), value.next(), value.next()
	x.Expired, x.Offences, x.ForgetAt = value.next(), value.next(), value.next()
	if value.count() >= 4 && value.peek() <= 0 {
		x.Estimates, _, x.Returned, _ = 0-value.next(), value.next(), 0-value.next(), value.next()
	}
	x.Ends = make([]store.LeaseEnd, value.count()/2)
	for i := range x.Ends {
		x.Ends[i] = store.LeaseEnd{At: value.next(), Count: value.next()}
	}
	return x
}

func decodeReservation(value doubles) *store.Reservation {
	if len(value) != 9*doubleSize {
		return new(store.Reservation)
	}
	r := &store.Reservation{
		End: value.next(), Generation: value.next(), Held: value.next(), Estimate: value.next(), Smallest: value.next(),
		Window: value.next(), Refused: value.next(), Early: value.next(),
	}
	r.Doubt, r.Since = value.peek() == 1, max(0-value.peek(), 0)
	return r
}

func decodeDeliveries(value doubles) *store.Deliveries {
	const each = 5
	if len(value)%(each*doubleSize) != 2*doubleSize {
		return new(store.Deliveries)
	}
	d := &store.Deliveries{ResetAt: value.next(), ResetUntil: value.next()}
	for range value.count() / each {
		parcel := store.Parcel{Origin: value.next(), Number: value.next(), Refunded: value.next(), Until: value.next()}
		d.Latest = append(d.Latest, store.Delivery{Parcel: parcel, Spent: value.next()})
	}
	return d
}
