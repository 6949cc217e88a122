package script

import (
	"cmp"
	"encoding/binary"
	"math"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/store"
)

// A script's input is little-endian, and its positions count from 1, as Lua's do. It has:
//
//	header    the time; milliseconds to add to each key's life, with which the script goes by that time; where the requests
//	          start; the number of keys. For the general script also the way of reading, whether Redis is full, and each key's kind
//	actions   see appendAction. Requests that are near each other share one
//	requests  for the plain script only steps, each with the counter, the action, the kind, whether the rest of the call
//	          passes (or after a request's first step, sameRequest), and whether it is the last step on its key. For the
//	          general one, each request's number of steps, its tally, whether it delivers and whether it repeats a counter,
//	          and then in each step the counter, the action, the group, the leases, the reservation and the deliveries
const (
	headerSize  = 8 + 8 + 4 + 2
	plainStep   = 2 + 4 + 1 + 1 + 1
	generalStep = 2 + 4 + 2 + 2 + 2 + 2
)

// sameRequest is in a plain step that is not its request's first, where the first has 1 or 0.
const sameRequest = 2

// Where an action has what the general script reads only when it needs it.
const (
	boundariesAt = 2 + 7*doubleSize + 2 + 3*doubleSize + 4
	noOffenceAt  = boundariesAt + 3*doubleSize
	uniqueAt     = noOffenceAt + 1
	unreservedAt = uniqueAt + 1
	windowAt     = unreservedAt + doubleSize
	maxHoldAt    = windowAt + doubleSize
	parcelAt     = maxHoldAt + doubleSize
	escalationAt = parcelAt + 4*doubleSize
)

// The ways in which the general script reads its keys.
const (
	readTogether = iota
	readEach     // since some are logs or may be on another node, or Lua could not unpack them all
)

// A key's kind is a sum of these.
const (
	logKey   = 1
	spentKey = 2 // see key.spent
)

const virtualLinger = time.Hour

func (b *Batch) pack() []byte {
	general, linger := b.Script() == &General, 0.0
	if b.Virtual {
		linger = float64(virtualLinger.Milliseconds())
	}
	in := appendDoubles(b.input[:0], store.Instant(b.Clock), linger)
	firstRequest := len(in)
	in = binary.LittleEndian.AppendUint32(in, 0)
	in = binary.LittleEndian.AppendUint16(in, uint16(len(b.keys)))
	if general {
		in = b.appendGeneralHeader(in)
	}
	in = b.appendActions(in, general)
	binary.LittleEndian.PutUint32(in[firstRequest:], uint32(len(in)+1))
	for i := range b.requests {
		if general {
			in = b.appendGeneralRequest(in, &b.requests[i])
		} else {
			in = b.appendPlainRequest(in, i)
		}
	}
	b.input = in
	return in
}

func (b *Batch) appendGeneralHeader(in []byte) []byte {
	reading := len(in)
	in = append(in, readTogether, bit(b.Full))
	for i := range b.keys {
		k := &b.keys[i]
		isLog := k.record == counterRecord && k.op.Algorithm.Traits().Logs
		if isLog || b.AcrossSlots || len(b.keys) > mostUnpacked {
			in[reading] = readEach
		}
		in = append(in, logKey*bit(isLog)+spentKey*bit(k.spent))
	}
	return in
}

func (b *Batch) appendActions(in []byte, general bool) []byte {
	type packed struct {
		action   *store.Action
		position uint32
	}
	var recent [8]packed
	count := 0
	for _, q := range b.requests {
		for i := range q.ops {
			action, s := &q.ops[i].Action, &b.steps[q.first+i]
			s.action = 0
			for _, p := range recent[:min(count, len(recent))] {
				if p.action.Amount == action.Amount && *p.action == *action {
					s.action = p.position
					break
				}
			}
			if s.action == 0 {
				s.action = uint32(len(in) + 1)
				recent[count%len(recent)] = packed{action, s.action}
				count++
				in = appendAction(in, action, general)
			}
		}
	}
	return in
}

func appendAction(in []byte, a *store.Action, general bool) []byte {
	in = append(in, byte(a.Algorithm), byte(a.Role))
	in = appendDoubles(in, a.Amount, a.Period, a.Capacity, a.Cost, a.Need, a.Cooldown, a.Horizon())
	if !general {
		return appendDoubles(in, a.Boundaries[:]...)
	}
	in = append(in, byte(a.Kind), bit(a.Refundable))
	in = appendDoubles(in, a.Lease, a.At, a.Retain)
	billing := len(in) // Here goes the position of that, or 0 for none.
	in = binary.LittleEndian.AppendUint32(in, 0)

	in = appendDoubles(in, a.Boundaries[:]...)
	in = append(in, bit(a.NoOffence), bit(a.Unique))
	in = appendDoubles(in, a.Unreserved, a.Window, a.MaxHold)
	parcel := cmp.Or(a.Parcel, &store.Parcel{})
	in = appendDoubles(in, parcel.Origin, parcel.Number, parcel.Refunded, parcel.Until)
	in = appendEscalation(in, a.Escalation)
	if a.Billing == nil {
		return in
	}
	binary.LittleEndian.PutUint32(in[billing:], uint32(len(in)+1))
	return appendBilling(in, a.Billing)
}

func appendEscalation(in []byte, e *limits.Escalation) []byte {
	if e == nil {
		return appendDoubles(in, 0, 0)
	}
	in = appendDoubles(in, store.Micros(e.ForgetAfter), float64(len(e.Later)))
	for _, cooldown := range e.Later {
		in = appendDoubles(in, store.Micros(cooldown))
	}
	return in
}

// appendBilling appends the move, how many bytes follow, and those: a note without its start.
func appendBilling(in []byte, b *algo.Billing) []byte {
	group := b.Contract.AppendGroup(nil)
	in = appendDoubles(in, b.Move.After, b.Move.Before, b.Move.To, float64((1+2*len(group))*doubleSize), b.Contract.Amount)
	for _, m := range group {
		in = appendDoubles(in, m.At, m.Total)
	}
	return in
}

// appendPlainRequest appends the nth request. Looks come first, at the counters that would otherwise refuse it only after one
// of its takes has spent.
func (b *Batch) appendPlainRequest(in []byte, n int) []byte {
	q := &b.requests[n]
	othersPass := bit(q.others.Passes())
	add := func(s step, kind store.Kind, lastOnKey bool) {
		in = binary.LittleEndian.AppendUint16(in, s.counter)
		in = binary.LittleEndian.AppendUint32(in, s.action)
		in = append(in, byte(kind), othersPass, bit(lastOnKey))
		othersPass = sameRequest
	}
	steps := b.steps[q.first:][:len(q.ops)]
	firstTake := 0
	for firstTake < len(steps) && q.ops[firstTake].Kind != store.Take {
		firstTake++
	}
	// The looks go backward. After a request like this one, the script then has the first one's action at hand.
	for i := len(steps) - 1; i > firstTake; i-- {
		if q.ops[i].Role == store.Enforced {
			add(steps[i], store.Peek, false)
		}
	}
	for i, s := range steps {
		add(s, q.ops[i].Kind, b.keys[s.counter-1].lastUse == n+1)
	}
	return in
}

func (b *Batch) appendGeneralRequest(in []byte, q *request) []byte {
	in = binary.LittleEndian.AppendUint16(in, uint16(len(q.ops)))
	in = append(in, bit(q.others.Refused), bit(q.others.QuotaFull), bit(q.others.QuotaFits), bit(q.delivers), bit(q.repeats))
	for i := range q.ops {
		s := b.steps[q.first+i]
		in = binary.LittleEndian.AppendUint16(in, s.counter)
		in = binary.LittleEndian.AppendUint32(in, s.action)
		for _, number := range [...]uint16{uint16(q.ops[i].Group), s.leases, s.reservation, s.deliveries} {
			in = binary.LittleEndian.AppendUint16(in, number)
		}
	}
	return in
}

func appendDoubles(b []byte, numbers ...float64) []byte {
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(n))
	}
	return b
}

func bit(set bool) byte {
	if set {
		return 1
	}
	return 0
}
