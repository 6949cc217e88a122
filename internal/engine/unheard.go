package engine

import (
	"errors"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

// recordUnheard sees to it that the store ends up with what Envoy was told, for each operation that a failure mode answered.
func (c *coordinator) recordUnheard() {
	admits := c.admits()
	for i := range c.plan {
		p, r := &c.plan[i], &c.results[i]
		if r.Err == nil || p.unrecorded {
			continue
		}
		var charged bool
		switch {
		case p.Kind == store.Refund: // Its call was charged only if the same mode would charge one now.
			call := *p
			call.Kind = store.Force
			mode := c.modeOf(&call, r.Err)
			charged = mode == limits.FailOpen || mode == limits.FailLocal
		case r.failure == limits.FailLocal:
			charged = r.Spent()
		case r.failure == limits.FailOpen:
			charged = p.Amount > 0 && (p.Kind != store.Take || admits(i))
		}
		c.owe(&p.Op, r.Err, charged, c.now)
	}
}

// owe takes over an operation that has failed with err. charged says whether this replica has answered as if its cost were
// spent, or refunded. Once it is known what the store did, the ledger gets the difference. If that is never known it gets
// nothing, since a cost must not count twice.
func (e *Engine) owe(op *store.Op, err error, charged bool, now time.Time) {
	at := e.last.storeTime(now)
	// A reserve that the store did not decide stays out of it. Its settle records the final cost, wherever it goes.
	charged = charged && op.Request == 0
	unanswered, sent := errors.AsType[*store.UnansweredError](err)
	if !sent {
		e.makeUpFor(op, charged, at)
		return
	}
	kept := *op
	unanswered.Then(func(late *store.Result) {
		if late.Err != nil {
			e.makeUpFor(&kept, charged, at)
		} else {
			e.correct(&kept, late, charged, at)
		}
	})
}

// makeUpFor is for an operation that has not run.
func (e *Engine) makeUpFor(op *store.Op, charged bool, at float64) {
	switch op.Kind {
	case store.Take, store.Force, store.ForceOnce, store.Refund:
		if charged {
			e.ledger.Add(op, at)
		}
	case store.Settle, store.Release, store.Undo:
		e.ledger.Keep(*op, at)
	default:
	}
}

// correct is for one that has. Only a Take can then have gone the other way in the store.
func (e *Engine) correct(op *store.Op, late *store.Result, charged bool, at float64) {
	e.last.learn(op, late, false)
	switch {
	case op.Kind != store.Take || late.Spent() == charged:
	case charged:
		e.ledger.Add(op, at)
	default:
		e.ledger.Keep(op.Undoing(late), at)
	}
}
