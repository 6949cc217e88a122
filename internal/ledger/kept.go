package ledger

import (
	"errors"

	"envoy-rls/internal/store"
)

// MaxKept is how many settles and undos may wait, which is about 16 MiB.
const MaxKept = 65_536

// Keep takes a settle or an undo that is known not to have run, and that came at an instant. Nobody waits for its answer, but
// without it a cost goes uncharged, an estimate stands or a place stays taken.
func (l *Ledger) Keep(op store.Op, at float64) {
	op.At = at
	l.mu.Lock()
	room := len(l.kept) < MaxKept
	if room {
		l.kept = append(l.kept, op)
		l.signal()
	}
	l.mu.Unlock()
	if !room {
		l.giveUp(op)
	}
}

// stale reports whether whatever a kept operation could correct is over.
func stale(op *store.Op, now float64) bool {
	if op.Request != 0 {
		return now > op.At+op.Lease
	}
	return now > op.At+op.Period
}

// giveUp records what a settle would have charged had it found no reservation. That is right for a request which was admitted
// without the store, and as an outage goes on all are.
func (l *Ledger) giveUp(op store.Op) {
	op = op.AsOf(op.HeldUntil)
	if op.Kind == store.Settle && op.Unreserved > 0 && !op.Algorithm.Traits().Places {
		op.Cost = op.Unreserved
		l.Add(&op, op.At)
		return
	}
	l.lose(Loss{Settle: true}, op.At, op.At)
}

// takeKept removes the oldest operations, up to that many.
func (l *Ledger) takeKept(most int) []store.Op {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := min(most, len(l.kept))
	taken := l.kept[:n:n]
	l.kept = l.kept[n:]
	if len(l.kept) == 0 {
		l.kept = nil
	}
	return taken
}

// keepUnlessRun keeps an operation again whose delivery has failed with err, once it is known not to have run.
func (l *Ledger) keepUnlessRun(op store.Op, err error) {
	unanswered, sent := errors.AsType[*store.UnansweredError](err)
	if !sent {
		l.Keep(op, op.At)
		return
	}
	unanswered.Then(func(late *store.Result) {
		if late.Err != nil {
			l.Keep(op, op.At)
		}
	})
}
