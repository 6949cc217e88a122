package engine

import (
	"slices"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

// These steps of the coordinator come once every result is in, and put right what the earlier ones could not know. Few
// calls need any.

// undo takes back what was charged to limits that, all told, do not admit the call.
func (c *coordinator) undo() {
	admits := c.admits()
	for _, from := range [...]source{fromShare, fromStore} {
		for i := range c.plan {
			if r := &c.results[i]; c.plan[i].Kind == store.Take && r.from == from && r.Spent() && !admits(i) {
				c.queue(i, c.plan[i].Undoing(&r.Result))
			}
		}
		if len(c.sent) > 0 {
			c.sendUndos(from)
		}
	}
}

func (c *coordinator) sendUndos(from source) {
	if from == fromShare {
		for n := range c.sent {
			c.ops[n] = shareOf(c.ops[n], c.Replicas())
		}
		c.options.Fallback.Do(c.request(store.Tally{}, true), c.replies)
	} else {
		c.send(store.Tally{Refused: true}, true)
	}
	for n, i := range c.sent {
		r, reply := &c.results[i], &c.replies[n]
		r.Left, r.Window, r.Hold, r.Wait, r.Reserved = r.Before, 0, 0, 0, false
		if reply.Err != nil {
			c.owe(&c.ops[n], reply.Err, true, c.now)
		} else if from == fromStore {
			r.Used, r.Open, r.Wait, r.Reset = reply.Used, reply.Open, reply.Wait, reply.Reset
		}
	}
	c.sent = c.sent[:0]
}

// mayBeReport reports whether a call can be Envoy's report of what a finished request has cost.
func mayBeReport(call *limits.Call) bool {
	return !slices.ContainsFunc(call.Descriptors, func(d limits.Descriptor) bool { return !d.OwnCost })
}

// chargeReports forces onto a counter that spares others the reported costs which the descriptor's own part, the next
// operation, had room for. A report after the response must not be lost just because the others have left too little.
func (c *coordinator) chargeReports() {
	for i := range c.plan {
		if r := &c.results[i]; c.plan[i].report && r.from == fromStore && !r.Spent() && c.results[i+1].Fits {
			op := c.plan[i].Op
			op.Kind = store.Force
			c.queue(i, op)
		}
	}
	c.send(store.Tally{Refused: true}, true)
	for n, i := range c.sent {
		if reply, r := &c.replies[n], &c.results[i]; reply.Err == nil {
			r.Left, r.Used, r.Wait, r.Reset = reply.Left, reply.Used, reply.Wait, reply.Reset
		} else {
			c.owe(&c.ops[n], reply.Err, true, c.now)
		}
	}
	c.sent = c.sent[:0]
}
