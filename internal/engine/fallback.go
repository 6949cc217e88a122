package engine

import (
	"errors"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

// The failure modes: what answers for a counter when the store does not.

// closedWait is what a limit that fails closed tells clients to wait.
const closedWait = time.Second

// ErrUnread says that a descriptor needs a table which this replica has not been able to read.
var ErrUnread = errors.New("this replica has not yet been able to read its tables")

// fail gives a result to an operation that the store has failed, or leaves that to this replica's share.
func (c *coordinator) fail(i int, err error) {
	p, r := &c.plan[i], &c.results[i]
	*r = result{Result: store.Result{Err: err}, from: fromNowhere}
	if c.forOperator {
		return
	}
	c.failed = true
	if p.Amount == 0 && !p.unread { // Only the record of its debt is lost.
		r.Result = store.Blocked(p.Action, store.Instant(c.now))
		return
	}
	r.failure = c.modeOf(p, err)
	switch r.failure {
	case limits.FailLocal:
		r.from = awaitingShare
	case limits.FailClosed:
		r.Wait, r.Reset = closedWait, closedWait
	default:
		r.Fits = true
	}
}

// modeOf is the limit's own failure mode, with three exceptions. A store that is only late leaves the limit in force, since
// clients can make it late. What never refuses while the store works does not when it fails. And some limits have no share.
func (e *Engine) modeOf(p *Planned, err error) limits.FailureMode {
	neverRefuses := !p.Limit.Enforced() || e.options.Shadow || !p.Kind.NeedsRoom()
	switch {
	case p.failureMode == limits.FailClosed && !neverRefuses:
		return limits.FailClosed
	case p.failureMode == limits.FailLocal, errors.Is(err, store.ErrLate):
		if !e.hasShare(p, err) {
			return limits.FailOpen
		}
		return limits.FailLocal
	case neverRefuses:
		return limits.FailOpen
	default:
		return p.failureMode
	}
}

// hasShare is false of a block that only an unread table could impose. It is also false of places, since the settle that frees
// one may reach another replica. But a cap that was refusing goes on refusing while the store is only late.
func (e *Engine) hasShare(p *Planned, err error) bool {
	if p.Algorithm.Traits().Places {
		return e.options.Fallback != nil && errors.Is(err, store.ErrLate) && e.last.of(p.Counter).refusing
	}
	return p.Amount > 0 && e.options.Fallback != nil
}

// unsent returns the error that an operation would have had if it had not been sent.
func unsent(err error) error {
	if u, sent := errors.AsType[*store.UnansweredError](err); sent {
		return u.Cause
	}
	return err
}
