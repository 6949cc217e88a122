package engine

import (
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

// sendSplit decides what is queued, counter by counter: all at once if the call is likely to pass, and otherwise after a look.
func (c *coordinator) sendSplit() {
	if !c.forOperator {
		if !c.tally(false).Passes() || !c.bet() {
			c.peekFirst()
			return
		}
		defer c.stakes.withdraw(c.plan)
	}
	c.send(store.Tally{QuotaFits: true}, true) // The quota that has room may be on another counter.
	c.accept()
}

// peekState says when a counter of a split call needs a second step.
type peekState uint8

const (
	notPeeked peekState = iota // never: the first step decides it
	writtenIfAdmitted
	writtenAnyway
)

// peekFirst decides a call whose counters cannot share a step, and that may well be refused.
//
// Only the charge of a Take depends on the other counters. Counters that have one are peeked at first, while the rest are
// decided outright, and are charged only if the call would pass. So a refused call holds budget only when it loses a
// race between the two steps, and only until that is undone.
func (c *coordinator) peekFirst() {
	if c.peeked == nil {
		c.peeked = map[limits.CounterID]peekState{}
	}
	clear(c.peeked)
	for n := range c.sent {
		if op := &c.ops[n]; op.Kind == store.Take && (op.Cost > 0 || op.Request != 0) {
			c.peeked[op.Counter] = writtenIfAdmitted
		}
	}
	for n := range c.sent {
		if op := &c.ops[n]; c.peeked[op.Counter] != notPeeked {
			op.Kind = store.Peek
		}
	}
	c.send(store.Tally{}, true)
	c.accept()

	if c.tally(true).Passes() {
		c.chargePeeked()
	} else {
		c.refusePeeked()
	}
}

// markWritten finds the counters that even a call which is refused changes, by forced charges, refunds and cooldowns.
func (c *coordinator) markWritten(also func(i int) bool) {
	for i := range c.plan {
		p := &c.plan[i]
		if c.peeked[p.Counter] != notPeeked && (p.Kind != store.Take || c.results[i].RefusalWrites || also(i)) {
			c.peeked[p.Counter] = writtenAnyway
		}
	}
	for i := range c.plan {
		if c.results[i].from == fromStore && c.peeked[c.plan[i].Counter] == writtenAnyway {
			c.queue(i, c.plan[i].Op)
		}
	}
}

func (c *coordinator) chargePeeked() {
	c.markWritten(c.admits())
	c.send(store.Tally{QuotaFits: true}, true)
	c.accept()
}

func (c *coordinator) refusePeeked() {
	c.markWritten(func(int) bool { return false })
	c.send(store.Tally{Refused: true}, true)
	for n, i := range c.sent {
		p, r, reply := &c.plan[i], &c.results[i], c.replies[n]
		if reply.Err == nil { // The refusal stands whatever this step finds.
			reply.Fits = reply.Fits && r.Fits
			r.Result = reply
			continue
		}
		c.owe(&p.Op, reply.Err, p.Kind != store.Take, c.now)
		if !r.Fits && !r.Cooling && r.RefusalWrites { // The step may still be on its way.
			r.Wait = max(r.Wait, time.Duration(p.CooldownAfter(int(r.Offences)))*time.Microsecond)
		}
	}
	c.sent = c.sent[:0]
}
