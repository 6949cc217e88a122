package membackend

import (
	"encoding/binary"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

// A counter's leases, its deliveries and each of its reservations are entries of the table, like counters. Evicting a
// reservation lets its estimate stand. Evicting the leases does that to all, and frees their places.

// leasesID is where a counter's leases are kept or, with a request, one of its reservations. Counter IDs are digests, so
// flipping bits makes another.
func leasesID(counter limits.CounterID, request limits.RequestID) limits.CounterID {
	counter[len(counter)-1] ^= 1
	binary.LittleEndian.PutUint64(counter[:], binary.LittleEndian.Uint64(counter[:])^uint64(request))
	return counter
}

func deliveriesID(counter limits.CounterID) limits.CounterID {
	counter[len(counter)-1] ^= 2
	return counter
}

// loadRecords gives a counter copies of the records that an operation reads.
func (b *Backend) loadRecords(c *store.Counter, op *store.Op) {
	if op.ReadsDeliveries() && c.Deliveries == nil {
		c.Deliveries = copyOf(b.table.get(deliveriesID(op.Counter)).deliveries)
	}
	if op.Lease != 0 && c.Leases == nil {
		c.Leases = copyOf(b.table.get(leasesID(op.Counter, 0)).leases)
		c.Leases.Reservations = map[limits.RequestID]*store.Reservation{}
	}
	if op.Request != 0 && c.Leases.Reservations[op.Request] == nil {
		c.Leases.Reservations[op.Request] = copyOf(b.table.get(leasesID(op.Counter, op.Request)).reservation)
	}
}

func copyOf[T store.Leases | store.Reservation | store.Deliveries](record *T) *T {
	if record == nil {
		return new(T)
	}
	return new(*record)
}

func (b *Backend) storeRecords(c *store.Counter, op *store.Op, result *store.Result, now float64) {
	if d := c.Deliveries; d != nil && d.Changed {
		d.Changed = false
		b.putUnlessOver(deliveriesID(op.Counter), content{deliveries: d}, brief, d.ExpiresAt(), now)
	}
	x := c.Leases
	if x == nil {
		return
	}
	if r := x.Reservations[op.Request]; r != nil && r.Changed {
		home := brief // where a flood of refusals pushes out only its like
		if r.Held > 0 {
			home = lasting
		}
		r.Changed = false
		b.putUnlessOver(leasesID(op.Counter, op.Request), content{reservation: r}, home, r.End, now)
	}
	if x.Changed {
		x.Changed = false
		kept := *x
		kept.Reservations = nil
		b.putUnlessOver(leasesID(op.Counter, 0), content{leases: &kept}, max(tierOf(result), lasting), x.ExpiresAt(), now)
	}
}

func (b *Backend) putUnlessOver(id limits.CounterID, c content, home tier, expires, now float64) {
	if expires > now {
		b.table.put(id, c, home, expires)
	} else {
		b.table.drop(id)
	}
}
