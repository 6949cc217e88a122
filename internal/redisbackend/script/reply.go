package script

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tinylib/msgp/msgp"

	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/store"
)

// Notes are what a script reports of the server that it ran on, as a set of bits.
type Notes uint8

// The notes.
const (
	NoTime    Notes = 1 // TIME was refused, so the script went by [Batch.Clock]
	WholeLogs Notes = 2 // the ACL does not allow working on a sliding log in place, so each was copied whole
)

// found says how much the reply holds of a counter.
type found uint8

const (
	wholeState found = iota
	sampledLog       // of a long log, only the entries that this batch's answers depend on
	leftUndone
)

// Resolve works out every result from the script's reply. It fails if the script and Go disagree on how many requests
// passed, since the results would then not be what Redis has counted.
func (b *Batch) Resolve(reply string) (Notes, error) {
	readReply := b.read
	if len(b.keys) == 1 && !b.AcrossSlots && b.Script() == &Plain {
		readReply = b.readLone
	}
	notes, passes, err := readReply([]byte(reply))
	if err != nil {
		return 0, fmt.Errorf("unexpected reply from the script: %w", err)
	}
	passed := int64(0)
	for i := range b.requests {
		passed += int64(bit(b.apply(&b.requests[i])))
	}
	if passed != passes {
		return 0, fmt.Errorf("unexpected reply from the script: it passed %d requests, and not %d", passes, passed)
	}
	return notes, nil
}

func (b *Batch) apply(q *request) (passed bool) {
	b.opCounters = b.opCounters[:0]
	for _, s := range b.steps[q.first:][:len(q.ops)] {
		b.opCounters = append(b.opCounters, &b.counters[s.counter-1])
		q.undone = q.undone || b.keys[s.counter-1].found == leftUndone
	}
	return !q.undone && store.Apply(q.ops, q.others, b.opCounters, b.now, q.results)
}

// Stamp completes the results' snapshots. Each gets the state that the whole batch has left, so their order does not matter.
func (b *Batch) Stamp(sequence uint64, skew time.Duration) {
	for _, q := range b.requests {
		for i := range q.results {
			after, number := &q.results[i].After, b.steps[q.first+i].counter
			if c := &b.counters[number-1]; c.Changed && !q.ops[i].Algorithm.Traits().Places {
				after.State, after.CooldownEnd = c.State.State, c.CooldownEnd
			}
			after.Sampled, after.Sequence, after.Skew = b.keys[number-1].found == sampledLog, sequence, skew
		}
	}
}

// Now returns the time that the script went by.
func (b *Batch) Now() time.Time { return time.UnixMicro(int64(b.now)) }

// Undone reports whether the script has left the nth request undone.
func (b *Batch) Undone(n int) bool { return b.requests[n].undone }

// readLone is read for the plain script's reply on one key.
func (b *Batch) readLone(bytes []byte) (notes Notes, passes int64, err error) {
	reply := doubles(bytes)
	if reply.count() < 3 {
		return 0, 0, fmt.Errorf("only %d bytes", len(reply))
	}
	b.now, notes, passes = reply.next(), Notes(reply.next()), int64(reply.next())
	b.counters = append(b.counters[:0], store.Counter{State: decodeState(reply, b.keys[0].op.Algorithm)})
	return notes, passes, nil
}

// read takes the time and the counters from a reply.
func (b *Batch) read(reply []byte) (notes Notes, passes int64, err error) {
	r := reader{rest: reply}
	r.array()
	b.now, notes, passes = float64(r.number()), Notes(r.number()), r.number()
	if count := r.array(); r.err == nil && count != len(b.keys) {
		r.err = fmt.Errorf("%d values for %d keys", count, len(b.keys))
	}
	b.counters = b.counters[:0]
	for i := range b.keys { // A counter comes before its other records, and its leases before its reservations.
		b.counters = append(b.counters, store.Counter{})
		switch k := &b.keys[i]; {
		case k.record == counterRecord:
			b.counters[i].State, k.found = r.counter(k.op.Algorithm)
		case k.record == deliveriesRecord:
			b.counters[k.owner-1].Deliveries = decodeDeliveries(r.value())
		case k.request == 0:
			b.counters[k.owner-1].Leases = decodeLeases(r.value())
		default:
			b.counters[k.owner-1].Leases.Reservations[k.request] = decodeReservation(r.value())
		}
	}
	return notes, passes, r.err
}

// reader reads MessagePack, and keeps its first error.
type reader struct {
	rest []byte
	err  error
}

func read[T any](r *reader, next func([]byte) (T, []byte, error)) (value T) {
	if r.err == nil {
		value, r.rest, r.err = next(r.rest)
	}
	return value
}

func (r *reader) number() int64 { return read(r, msgp.ReadInt64Bytes) }

func (r *reader) array() int { return int(read(r, msgp.ReadArrayHeaderBytes)) }

// value reads a string, or the false that stands for none.
func (r *reader) value() []byte {
	if msgp.NextType(r.rest) == msgp.BoolType {
		read(r, msgp.ReadBoolBytes)
		return nil
	}
	return read(r, msgp.ReadStringZC)
}

func (r *reader) counter(algorithm algo.Algorithm) (store.State, found) {
	switch msgp.NextType(r.rest) {
	case msgp.BoolType:
		if read(r, msgp.ReadBoolBytes) {
			return store.State{}, leftUndone
		}
		return store.State{}, wholeState
	case msgp.ArrayType:
		return r.longLog(), sampledLog
	default:
		return decodeState(read(r, msgp.ReadStringZC), algorithm), wholeState
	}
}

// longLog makes a mark of each entry that the script tells of. Those in between count with the next.
func (r *reader) longLog() store.State {
	r.array()
	s := decodeState(read(r, msgp.ReadStringZC), algo.SlidingLog)
	for n := r.array() / 2; n > 0 && r.err == nil; n-- {
		place := float64(r.number())
		s.Used, s.Marks = max(s.Used, place), append(s.Marks, algo.Mark{At: float64(r.number()), Total: place})
	}
	slices.SortFunc(s.Marks, func(a, b algo.Mark) int { return cmp.Compare(a.Total, b.Total) })
	s.Marks = slices.Compact(s.Marks)
	return s
}
