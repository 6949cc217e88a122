package engine

import (
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/store"
)

const (
	lastStateShards = 16
	mostMarks       = 32 // of one state; with the size, this bounds the memory

	// A new counter has this many others looked at, to drop those that have expired; and if there is no room, to find the
	// one that matters least.
	sweepSample, evictionSample = 2, 8
)

// lastStates is the last state that the store gave for each counter in use. Repeated refusals, the forecast across shards and
// the shares of an outage all read it. With a size of 0 it remembers nothing.
type lastStates struct {
	size        int
	skew        atomic.Int64 // how far the store's clock is ahead, as a time.Duration
	lastRefusal atomic.Int64 // an instant, so that quiet times need no look-up

	shards [lastStateShards]lastStateShard
}

// lastStateShard goes by half of a counter's ID, which no client can make two share by choice. The marks are kept apart, so
// that the collector has nothing to look for in the rest.
type lastStateShard struct {
	sync.Mutex
	states map[uint64]keptState
	marks  map[uint64][]algo.Mark
}

type keptState struct {
	at, used, extra float64
	hearing
}

// lastState is a counter as it was last heard of. The zero value is one that is unused, or unknown.
type lastState struct {
	algo.State
	hearing
}

// hearing is what is known of a counter beside its usage.
type hearing struct {
	cooldownEnd float64
	heardAt     float64 // by the store's clock
	sequence    uint64

	expires  uint32 // in seconds since the epoch
	spare    uint16 // of a log that has only some marks: its capacity less the need that those are right for, plus 1
	fullness uint8  // how much of it is used, in 255ths
	refusing bool
}

func keyOf(counter limits.CounterID) (shard int, key uint64) {
	return int(counter[8]) % lastStateShards, binary.LittleEndian.Uint64(counter[:])
}

// storeTime returns what the store's clock shows at a time of this host's.
func (m *lastStates) storeTime(now time.Time) float64 {
	return store.Instant(now.Add(time.Duration(m.skew.Load())))
}

func (m *lastStates) of(counter limits.CounterID) lastState {
	n, key := keyOf(counter)
	shard := &m.shards[n]
	shard.Lock()
	defer shard.Unlock()
	s := shard.states[key]
	return lastState{algo.State{At: s.at, Used: s.used, Extra: s.extra, Marks: shard.marks[key]}, s.hearing}
}

func (shard *lastStateShard) put(key uint64, s *lastState) {
	shard.states[key] = keptState{s.At, s.Used, s.Extra, s.hearing}
	if len(s.Marks) > 0 {
		shard.marks[key] = s.Marks
	} else {
		delete(shard.marks, key)
	}
}

func (shard *lastStateShard) drop(key uint64) {
	delete(shard.states, key)
	delete(shard.marks, key)
}

func (m *lastStates) forget(counter limits.CounterID) {
	n, key := keyOf(counter)
	shard := &m.shards[n]
	shard.Lock()
	defer shard.Unlock()
	shard.drop(key)
}

// free notes that a place has come free, without the store's knowing. A cap has no other use for Extra.
func (m *lastStates) free(counter limits.CounterID) {
	n, key := keyOf(counter)
	shard := &m.shards[n]
	shard.Lock()
	defer shard.Unlock()
	if s, known := shard.states[key]; known {
		s.extra = min(s.extra+1, s.used)
		shard.states[key] = s
	}
}

func (s lastState) freed() float64 { return s.Extra }

// learnAll takes note of a request's results.
func (m *lastStates) learnAll(ops []store.Op, results []store.Result) {
	refusal := false
	for i := range ops {
		if r := &results[i]; r.Err == nil && !r.Fits && ops[i].Role != store.Advisory {
			refusal = true
			m.lastRefusal.Store(int64(r.After.At))
		}
	}
	for i := range ops {
		if results[i].Err == nil {
			m.learn(&ops[i], &results[i], refusal)
		}
	}
}

// learn takes note of a result. An unused counter is worth that only as part of a refusal.
func (m *lastStates) learn(op *store.Op, r *store.Result, refusal bool) {
	if m.size == 0 {
		return
	}
	if skew := int64(r.After.Skew); m.skew.Load() != skew {
		m.skew.Store(skew)
	}
	n, key := keyOf(op.Counter)
	shard := &m.shards[n]
	shard.Lock()
	defer shard.Unlock()

	old, known := shard.states[key]
	if old.sequence > r.After.Sequence || !known && isUnused(&r.After) && !refusal {
		return
	}
	if shard.states == nil {
		shard.states, shard.marks = map[uint64]keptState{}, map[uint64][]algo.Mark{}
	}
	if !known {
		m.makeRoom(shard, uint32(r.After.At/1e6))
	}
	s := newLastState(op, r)
	if !op.Kind.NeedsRoom() {
		s.refusing = old.refusing && r.Left < 1
	}
	shard.put(key, &s)
}

// isUnused reports whether a counter has neither usage nor a running cooldown.
func isUnused(s *store.Snapshot) bool { return s.Used == 0 && s.Extra == 0 && s.CooldownEnd <= s.At }

func newLastState(op *store.Op, r *store.Result) lastState {
	after := &r.After
	expires := max(op.Algorithm.Arithmetic().ExpiresAt(&after.State, &op.Terms), after.CooldownEnd, after.At)
	if op.Algorithm.Traits().Places && after.Used > 0 {
		expires = max(expires, after.At+op.Lease)
	}
	s := lastState{after.State, hearing{
		cooldownEnd: after.CooldownEnd, heardAt: after.At, sequence: after.Sequence,
		expires: uint32(min(expires/1e6+2, 1<<32-1)), fullness: 255, refusing: !r.Fits,
	}}
	if after.CooldownEnd <= after.At && r.Left > 0 {
		s.fullness = uint8(255 * max(1-r.Left/op.Capacity, 0))
	}
	if after.Sampled || len(s.Marks) > mostMarks {
		s.spare = spareOf(op)
	}
	if cap(s.Marks) > mostMarks {
		s.Marks = thinned(s.Marks, op.Capacity-op.Need)
	}
	s.Marks = slices.Clip(s.Marks) // So that an append copies them.
	return s
}

func spareOf(op *store.Op) uint16 { return uint16(max(op.Capacity-op.Need+1, 1)) }

// thinned returns a copy of some of a log's marks. Each of the others counts with the next that is kept, and so for longer.
// The last is kept, and so is the one that must go for no more than spare to be used.
func thinned(marks []algo.Mark, spare float64) (kept []algo.Mark) {
	if len(marks) <= mostMarks {
		return slices.Clone(marks)
	}
	stride, lastToGo := len(marks)/(mostMarks-2)+1, marks[len(marks)-1].Total-spare
	for i, m := range marks {
		if (len(marks)-1-i)%stride == 0 || m.Total >= lastToGo && (i == 0 || marks[i-1].Total < lastToGo) {
			kept = append(kept, m)
		}
	}
	return kept
}

// makeRoom drops some states that have expired. If there is still no room, it drops one whose loss gives its client little:
// so a flood of new keys pushes out its own kind, and not a quota that is spent.
func (m *lastStates) makeRoom(shard *lastStateShard, now uint32) {
	full, looks := len(shard.states) > m.size/lastStateShards*9/8, sweepSample // The shards do not fill evenly.
	if full {
		looks = evictionSample
	}
	victim, least := uint64(0), -1.0
	for key, s := range shard.states {
		if s.expires <= now {
			shard.drop(key)
			full = false
		} else if worth := float64(s.expires-now) * (float64(s.fullness) + 1); least < 0 || worth < least {
			victim, least = key, worth
		}
		looks--
		if looks == 0 {
			break
		}
	}
	if full {
		shard.drop(victim)
	}
}

// advanced returns a counter's usage as it will be at an instant, if nobody adds to it.
func advanced(usage algo.State, op *store.Op, now float64) algo.State {
	if usage.At-now > op.Horizon() {
		usage = algo.State{}
	}
	op.Algorithm.Arithmetic().Advance(&usage, &op.Terms, now)
	return usage
}

// leftOf returns the balance of that.
func leftOf(usage algo.State, op *store.Op, now float64) float64 {
	usage = advanced(usage, op, now)
	return op.Algorithm.Arithmetic().Left(&usage, &op.Terms, now)
}

func (s lastState) left(op *store.Op, now float64) float64 {
	if s.sequence == 0 {
		return op.Capacity
	}
	return leftOf(s.State, op, now)
}
