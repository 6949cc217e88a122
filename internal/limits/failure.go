package limits

import (
	"errors"
	"math"
	"time"
)

// standIn lets failure modes answer the checks that the backend could not. Their Err stays, for the record.
func (l *Limiter) standIn(v *Verdict) {
	failed := false
	for _, c := range v.Checks {
		if c.Err == nil {
			continue
		}
		failed = true
		if c.Amount == 0 { // Only the record of its debt is lost.
			c.Err = nil
			c.refuseAll(Instant(v.ticket.Now))
			continue
		}
		c.Failure = l.failureMode(v, c)
		c.Result = Result{Room: true}
		switch c.Failure {
		case FailClosed:
			c.Room, c.Wait, c.Reset = false, time.Second, time.Second
		case FailLocal:
			c.share(float64(max(l.options.Replicas(), 1)))
		case FailOpen, FailError:
		}
	}
	if !failed {
		return
	}
	v.ask(l.options.Local, func(c *Check) bool { return c.Failure == FailLocal })
	if !Passes(v.Checks) {
		v.undo(l.options.Backend)
	}
}

func (l *Limiter) failureMode(v *Verdict, c *Check) FailureMode {
	mode := v.Settings(c).FailureMode
	neverRefuses := c.Limit.Shadow || l.options.Shadow || c.Action == Refund
	switch {
	case mode == FailClosed && !neverRefuses:
		return FailClosed
	case mode == FailLocal, errors.Is(c.Err, ErrLate):
		return FailLocal
	case neverRefuses:
		return FailOpen
	default:
		return mode
	}
}

// share cuts the terms down to one replica's part. A full share admits any cost that the whole limit would.
func (t *Terms) share(replicas float64) {
	whole := t.Capacity
	t.Amount, t.Capacity = math.Ceil(t.Amount/replicas), math.Ceil(whole/replicas)
	if t.Need <= whole {
		t.Need = min(t.Need, t.Capacity)
	}
}

// undo gives back what working shards charged for a call that a failure mode then refused.
func (v *Verdict) undo(backend Backend) {
	v.ticket.Checks = v.ticket.Checks[:0]
	for _, c := range v.Checks {
		if c.Action == Take && c.ChargedAt != 0 {
			v.ticket.Checks = append(v.ticket.Checks, c.Undo())
			c.Left, c.ChargedAt, c.Hold, c.Wait = c.Before, 0, 0, 0
		}
	}
	if len(v.ticket.Checks) > 0 {
		backend.Decide(&v.ticket)
	}
}
