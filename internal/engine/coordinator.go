package engine

import (
	"errors"
	"slices"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

// result is what came of a planned operation.
type result struct {
	store.Result
	from     source
	failure  limits.FailureMode // the mode that answered in the store's place, if one did; Err then says why
	capacity float64            // of the share, if that answered
}

// source says what gave a result.
type source uint8

const (
	undecided source = iota
	fromStore
	fromShare     // this replica's share, in memory
	awaitingShare // the store has failed, and the share is yet to be asked
	fromNowhere   // no counter was needed, or none was to be had
)

// coordinator gets one call a result for each of its operations, with the outcome that a single atomic step would have.
//
// Mostly one step is what it takes: the store decides the whole plan at once. It takes more when the counters are on
// different servers, or when some of them fail and this replica's shares answer for those. No step can then see the whole
// call, so each assumes that what it cannot see will fit, and the coordinator undoes what was charged on that assumption
// if it proves wrong. Where the last states of the counters put the assumption in doubt, it looks before it charges.
type coordinator struct {
	*Engine
	plan          Plan
	now, deadline time.Time
	// forOperator says that the plan only reads or clears. What the store fails then keeps only its error.
	forOperator bool

	results []result
	failed  bool // a failure mode has answered

	// The request being sent.
	sent    []int // positions in the plan
	ops     []store.Op
	replies []store.Result

	known   []store.Counter  // of a refusal that is being repeated
	knownOf []*store.Counter // for each operation

	lasts []lastState // of the counters whose shares are being asked
	bases []uint64    // the sequence of each

	peeked map[limits.CounterID]peekState // of a split call
}

func (e *Engine) coordinator(m *memory, plan Plan, now time.Time, call *limits.Call) *coordinator {
	c := &m.coordination
	c.Engine, c.plan, c.now, c.deadline, c.forOperator, c.failed = e, plan, now, deadlineOf(call, now), false, false
	c.results = slices.Grow(c.results[:0], len(plan))[:len(plan)]
	clear(c.results)
	return c
}

// deadlineOf returns when a call that came at now stops waiting for the store, or zero if its caller has set no timeout.
func deadlineOf(call *limits.Call, now time.Time) time.Time {
	if call.Timeout <= 0 {
		return time.Time{}
	}
	return now.Add(call.MaxWait())
}

// run carries out the operations that have no result yet.
func (c *coordinator) run() []result {
	for i := range c.plan {
		switch p := &c.plan[i]; {
		case c.results[i].from != undecided:
		case p.unread:
			c.fail(i, ErrUnread)
		case p.Offline:
			c.results[i] = result{Result: store.Blocked(p.Action, store.Instant(c.now)), from: fromNowhere}
		default:
			c.queue(i, p.Op)
		}
	}
	whole := c.sendWhole()
	if !whole {
		c.sendSplit()
	}
	if c.failed {
		c.askShares()
	}
	if len(c.plan) > 1 {
		c.undo()
		c.chargeReports()
	}
	if c.failed {
		c.recordUnheard()
	}
	return c.results
}

// sendWhole has all that is queued decided in one step, and reports whether it could be.
func (c *coordinator) sendWhole() bool {
	if len(c.sent) == 0 {
		return true
	}
	others := c.tally(false)
	if !c.repeatRefusal(others) {
		c.send(others, false)
		if errors.Is(c.replies[0].Err, store.ErrSplit) {
			return false
		}
	}
	c.accept()
	return true
}

// tally adds up the groups that are decided. If hopeful, it counts the others as having room.
func (c *coordinator) tally(hopeful bool) (t store.Tally) {
	var full, open store.FullGroups
	for i := range c.plan {
		decided := c.results[i].decided()
		full.Add(c.plan[i].Group, c.results[i].Fits || !decided)
		open.Add(c.plan[i].Group, decided)
	}
	for i := range c.plan {
		p, r := &c.plan[i], &c.results[i]
		room := full.HasRoom(p.Group, r.Fits || !r.decided())
		if !room || hopeful || open.HasRoom(p.Group, r.decided()) {
			t.Add(p.Role, room)
		}
	}
	return t
}

func (r *result) decided() bool { return r.from != undecided && r.from != awaitingShare }

// admits returns a function that tells whether, by the results so far, an operation that is a Take is to be charged.
func (c *coordinator) admits() func(i int) bool {
	var full store.FullGroups
	for i := range c.plan {
		full.Add(c.plan[i].Group, c.results[i].Fits || !c.results[i].decided())
	}
	passed := c.tally(true).Passes()
	return func(i int) bool { return passed && full.HasRoom(c.plan[i].Group, c.results[i].Fits) }
}

// queue adds op to the next request, on behalf of the planned operation i.
func (c *coordinator) queue(i int, op store.Op) {
	c.ops = append(c.ops[:len(c.sent)], op)
	c.sent = append(c.sent, i)
}

// request returns what is queued, and makes room for its replies.
func (c *coordinator) request(others store.Tally, split bool) store.Request {
	c.replies = slices.Grow(c.replies[:0], len(c.ops))[:len(c.ops)]
	return store.Request{Ops: c.ops, Others: others, Split: split, Now: c.now, Deadline: c.deadline}
}

// send has the store carry out what is queued, if anything is.
func (c *coordinator) send(others store.Tally, split bool) {
	own := len(c.sent)
	if own == 0 {
		return
	}
	c.ops = c.ops[:own]
	c.ops, c.replies = c.withDeliveries(c.request(others, split), c.replies)
	c.last.learnAll(c.ops[:own], c.replies[:own])
}

// withDeliveries has the store carry out a request together with what the ledger has for its counters. It returns all that was
// sent, the request's own operations first, and their results, in the memory of reuse if they fit.
func (e *Engine) withDeliveries(r store.Request, reuse []store.Result) (sent []store.Op, results []store.Result) {
	own := len(r.Ops)
	r.Ops = e.ledger.Attach(r.Ops, r.Now)
	results = slices.Grow(reuse[:0], len(r.Ops))[:len(r.Ops)]
	e.options.Store.Do(r, results)
	for n := own; n < len(r.Ops); n++ {
		e.ledger.Acknowledge(&r.Ops[n], &results[n])
	}
	return r.Ops, results
}

// accept makes the store's replies the results, and lets the failure modes answer where it has failed.
func (c *coordinator) accept() {
	for n, i := range c.sent {
		switch reply := &c.replies[n]; {
		case reply.Err == nil:
			c.results[i] = result{Result: *reply, from: fromStore}
			c.results[i].Fits = reply.Fits || !c.plan[i].Kind.NeedsRoom() // It may have been sent as a Peek.
		case c.ops[n].Kind != c.plan[i].Kind: // Whatever becomes of that Peek, the operation itself was not sent.
			c.fail(i, unsent(reply.Err))
		default:
			c.fail(i, reply.Err)
		}
	}
	c.sent = c.sent[:0]
}
