package script

import (
	"time"

	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/store"
)

// Batch is requests that go to Redis in one run of a script: [Batch.Add] collects them, [Batch.AppendArgs] makes the
// command, and [Batch.Resolve] turns its reply into their results. It holds fewer than 65,536 keys. The
// zero Batch is empty.
type Batch struct {
	// Clock is the time that the script goes by if Redis will not tell it its own.
	Clock time.Time
	// Virtual has the script go by Clock in any case. Keys still expire by Redis's clock, so they get an hour more.
	Virtual bool
	// AcrossSlots has the script declare no key, so that a Cluster node runs it on counters of any of its slots. Each
	// request must then have one key. Those whose key the node does not own are left [Batch.Undone].
	AcrossSlots bool
	// Full is for a Redis that has refused the batch for lack of memory. The script then writes all the same, but leaves
	// [Batch.Undone] each request that could make a new counter.
	Full bool

	requests []request
	steps    []step // one for each operation
	keys     []key
	keyIndex map[keyName]uint16
	general  bool // some request needs the general script

	// The command.
	input   []byte
	keyText []byte
	keyArgs []keyArg

	// What Resolve found.
	now        float64
	counters   []store.Counter  // of each key
	opCounters []*store.Counter // of one request's operations
}

type request struct {
	ops     []store.Op
	others  store.Tally
	results []store.Result
	first   int // of its steps
	undone  bool

	delivers bool // it has a Deliver
	repeats  bool // it has a counter twice
}

// step is where an operation's keys and action are. A key's number is its position plus 1, and 0 is none.
type step struct {
	counter, leases, reservation, deliveries uint16
	action                                   uint32
}

type key struct {
	keyName
	op      *store.Op // the first on it
	owner   uint16    // the number of its counter's key
	lastUse int       // the number of the last request that has it
	spent   bool      // an operation on it could make a counter where there is none
	found   found
}

// Reset empties the batch, and keeps its memory for the next.
func (b *Batch) Reset() {
	clear(b.requests)
	clear(b.keys)
	clear(b.counters)
	clear(b.keyIndex)
	b.requests, b.steps, b.keys = b.requests[:0], b.steps[:0], b.keys[:0]
	b.general, b.AcrossSlots, b.Full = false, false, false
}

// Len returns the number of operations.
func (b *Batch) Len() int { return len(b.steps) }

// Add appends one request. The batch keeps both slices until it is reset.
func (b *Batch) Add(ops []store.Op, others store.Tally, results []store.Result) {
	if b.keyIndex == nil {
		b.keyIndex = map[keyName]uint16{}
	}
	b.requests = append(b.requests, request{ops: ops, others: others, results: results, first: len(b.steps)})
	for i := range ops {
		b.addStep(&ops[i])
	}
}

func (b *Batch) addStep(op *store.Op) {
	s := step{counter: b.key(keyName{counter: op.Counter}, op, 0)}
	counter := &b.keys[s.counter-1]
	q := &b.requests[len(b.requests)-1]
	q.delivers = q.delivers || op.Kind == store.Deliver
	q.repeats = q.repeats || counter.lastUse == len(b.requests)
	b.general = b.general || !isPlain(op) || q.repeats
	counter.lastUse, counter.spent = len(b.requests), counter.spent || couldMakeCounter(op)
	if op.Lease != 0 {
		s.leases = b.key(keyName{counter: op.Counter, record: leasesRecord}, op, s.counter)
	}
	if op.Request != 0 {
		s.reservation = b.key(keyName{counter: op.Counter, record: leasesRecord, request: op.Request}, op, s.counter)
	}
	if op.ReadsDeliveries() {
		s.deliveries = b.key(keyName{counter: op.Counter, record: deliveriesRecord}, op, s.counter)
	}
	b.steps = append(b.steps, s)
}

// couldMakeCounter leaves out places, since those are bounded by the requests in flight.
func couldMakeCounter(op *store.Op) bool {
	frees := op.Kind == store.Peek || op.Kind == store.Refund || op.Kind == store.Undo || op.Kind == store.Clear || op.Kind == store.Release
	return !frees && !op.Algorithm.Traits().Places
}

// key returns a key's number.
func (b *Batch) key(name keyName, op *store.Op, owner uint16) uint16 {
	number, known := b.keyIndex[name]
	if !known {
		b.keys = append(b.keys, key{keyName: name, op: op, owner: owner})
		number = uint16(len(b.keys))
		b.keyIndex[name] = number
	}
	return number
}

// HasSeveralKeys reports whether an operation needs more than its counter's own key.
func HasSeveralKeys(op *store.Op) bool { return op.Lease != 0 || op.ReadsDeliveries() }

// mostUnpacked is a little under what Lua can pass to a function.
const mostUnpacked = 7900

// Script returns the script that the batch needs.
func (b *Batch) Script() *Script {
	if b.general || b.Full || len(b.keys) > mostUnpacked {
		return &General
	}
	return &Plain
}

// AppendArgs appends the command that runs the batch. Its arguments are good until the batch is next used.
func (b *Batch) AppendArgs(args []any, prefix string) []any {
	b.keyText, b.keyArgs = b.keyText[:0], b.keyArgs[:0]
	for i := range b.keys {
		start := len(b.keyText)
		b.keyText = b.keys[i].append(b.keyText, prefix)
		b.keyArgs = append(b.keyArgs, b.keyText[start:])
	}
	declared := len(b.keys)
	if b.AcrossSlots {
		declared = 0
	}
	args = append(args, "evalsha", b.Script().SHA, declared)
	for i := range b.keyArgs {
		args = append(args, &b.keyArgs[i])
	}
	return append(args, b.pack())
}

// Probe returns a command that loads the plain script and charges a counter at key, which is gone at once.
func Probe(key string) []any {
	b := Batch{Clock: time.Now()}
	op := store.Op{Action: store.Action{Kind: store.Force, Terms: algo.Terms{
		Algorithm: algo.TokenBucket, Amount: 1, Capacity: 1, Period: 1000, Cost: 1, Need: 1,
	}}}
	b.Add([]store.Op{op}, store.Tally{}, nil)
	return []any{"eval", Plain.Source, 1, key, b.pack()}
}

// keyArg is a key that go-redis can write with no allocation, which a string in an interface would need.
type keyArg []byte

func (k *keyArg) MarshalBinary() ([]byte, error) { return *k, nil }

func (k *keyArg) String() string { return string(*k) }
