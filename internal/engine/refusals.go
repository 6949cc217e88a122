package engine

import (
	"slices"
	"time"

	"envoy-rls/internal/store"
)

// RefusalLife is the longest that a refusal is repeated without asking the store.
const RefusalLife = 100 * time.Millisecond

// repeatRefusal reports whether what is queued is known to be refused with nothing to write, and if so sets its replies. So
// a flood on a spent counter costs the store ten requests a second.
//
// It decides on the counters' last states, while those are fresh. Other replicas only add to usage, apart from a refund or a
// reset, so what those states refuse the store would refuse too.
func (c *coordinator) repeatRefusal(others store.Tally) bool {
	now, life := c.last.storeTime(c.now), store.Micros(RefusalLife)
	if !c.options.RepeatRefusals || now-float64(c.last.lastRefusal.Load()) >= life {
		return false
	}
	c.ops = c.ops[:len(c.sent)]
	c.known, c.knownOf = slices.Grow(c.known[:0], len(c.ops)), c.knownOf[:0]
	for n := range c.ops {
		op := &c.ops[n]
		last := c.last.of(op.Counter)
		if age := now - last.heardAt; age < 0 || age >= life || !mayBeRepeated(op) || last.spare != 0 && last.spare != spareOf(op) {
			return false
		}
		c.knownOf = append(c.knownOf, c.knownCounter(n, last))
	}
	request := c.request(others, false)
	passed := store.Apply(request.Ops, others, c.knownOf, now, c.replies)
	return !passed && !slices.ContainsFunc(c.known, func(k store.Counter) bool { return k.Changed })
}

// knownCounter returns a counter in its last state for the nth operation, which is that of any earlier one on it.
func (c *coordinator) knownCounter(n int, last lastState) (counter *store.Counter) {
	op := &c.ops[n]
	if c.plan[c.sent[n]].repeats {
		if first := slices.IndexFunc(c.ops[:n], func(other store.Op) bool { return other.Counter == op.Counter }); first >= 0 {
			counter = c.knownOf[first]
		}
	}
	if counter == nil {
		c.known = append(c.known, store.Counter{State: store.State{State: last.State, CooldownEnd: last.cooldownEnd}})
		counter = &c.known[len(c.known)-1]
	}
	if op.Lease != 0 {
		counter.Leases = store.NewCounter(store.State{}, op).Leases
	}
	return counter
}

// mayBeRepeated is false if the result depends on the counter's leases, which are not remembered. An escalating cooldown needs
// them only to start.
func mayBeRepeated(op *store.Op) bool {
	if op.Lease != 0 && (op.Request != 0 || op.Kind == store.Peek || op.Algorithm.Traits().Places) {
		return false
	}
	return op.Kind == store.Take || op.Kind == store.Peek || op.Kind == store.ForceOnce
}
