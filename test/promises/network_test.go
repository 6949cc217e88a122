package promises

import (
	"slices"
	"time"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/membackend"
	counters "envoy-rls/internal/store"
	"envoy-rls/test/stores"
)

// fate is what the network does with a request to the store.
type fate string

const (
	answered     fate = ""
	down         fate = "down"
	notSent      fate = "late, and not sent"
	answeredLate fate = "answered late"
	refusedLate  fate = "not run, which is learnt late"
	replyLost    fate = "run, and its reply lost"
	requestLost  fate = "lost on its way"
)

// network is between a fleet's replicas and its store.
type network struct {
	counters counters.Store
	faulty   bool        // a failure mode may answer
	fate     func() fate // of the next request; nil while all is well
	lost     int         // requests whose fate their replica will never learn
	late     []func()    // the answers that are on their way
}

func (f *fleet) newReplica() *engine.Engine {
	e := engine.New(engine.Options{
		Store: f.network, Fallback: membackend.New(1000, nil), RepeatRefusals: true, Replicas: func() int { return len(f.replicas) },
	})
	e.SetRules(f.rules)
	return e
}

func (n *network) Do(r counters.Request, results []counters.Result) {
	if n.fate == nil {
		n.counters.Do(r, results)
		return
	}
	f := n.fate()
	switch f {
	case down:
		counters.Fail(results, counters.ErrDown)
	case notSent, refusedLate, requestLost:
		counters.Fail(results, counters.ErrLate)
	default:
		n.counters.Do(r, results)
	}
	if f == answered || f == down || f == notSent || results[0].Err == counters.ErrSplit { //nolint:errorlint // It is never wrapped.
		return
	}
	for i, real := range slices.Clone(results) {
		u := &counters.UnansweredError{Cause: counters.ErrLate}
		results[i] = counters.Result{Err: u}
		if f == answeredLate || f == refusedLate {
			n.late = append(n.late, func() { u.Answer(real) })
		} else {
			n.lost++
		}
	}
}

// answerLate lets the late answers arrive.
func (n *network) answerLate() {
	for _, answer := range n.late {
		answer()
	}
	n.late = nil
}

func (n *network) setFull(full bool) { stores.SetFull(n.counters, full) }

// deliver has every replica try to deliver its ledger, and reports whether nothing is left.
func (f *fleet) deliver(now time.Time) (all bool) {
	all = true
	for _, r := range f.replicas {
		all = r.Ledger().Deliver(now) && all
	}
	return all
}

// heal ends all faults, and delivers all that is waiting.
func (f *fleet) heal(now time.Time) {
	f.network.fate = nil
	f.network.setFull(false)
	f.network.answerLate()
	for !f.deliver(now) {
	}
}

// restart puts a new process in a replica's place. The old one has no chance to deliver anything more.
func (f *fleet) restart(replica int) { f.replicas[replica] = f.newReplica() }
