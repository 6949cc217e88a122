package promises

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// What becomes of a request's settle.
const (
	prompt, costless, lost = "prompt", "costless", "lost"
	repeated, late         = "repeated", "late" // faults that no client can cause, so they come only with IDs that are unique
)

// request is one that reserves, and what its client really did.
type request struct {
	id, fate       string
	receipt        string
	at, settledAt  time.Time // the second is zero until then
	estimate, used uint64
	passed         bool
}

// corrected reports whether a settle has replaced the estimate.
func (r *request) corrected() bool {
	return !r.settledAt.IsZero() && (r.fate == prompt || r.fate == repeated)
}

// traffic is one user's requests on a rule, each sent to the next replica, and so is each settle.
type traffic struct {
	*service
	who      descriptor
	unique   bool // no ID is repeated
	frugal   bool // no request uses more than its estimate
	receipts bool // they take the place of IDs
	lease    time.Duration
	requests []*request
	due      []*request // to be settled
}

func (t *trial) newTraffic(ls ...limit) *traffic {
	tr := &traffic{who: descriptor{"p", "ann"}, unique: t.oneIn(2), lease: pick(t.dice, 20*time.Second, 2*time.Minute)}
	tr.receipts = tr.unique && t.oneIn(3)
	for i := range ls {
		ls[i].lease, ls[i].cooldown, ls[i].cost, ls[i].countBy = tr.lease, 0, 0, byBoth
	}
	tr.service = t.serve("fleet", rules{{plan: "p", limits: ls}})
	return tr
}

// run alternates at random between reserving, settling and waiting. It shows each new request to judge before it counts.
func (tr *traffic) run(largest uint64, judge func(*request)) {
	for t, step := tr.t, 0; step < 60; step++ {
		switch {
		case t.oneIn(5):
			tr.wait(t.upTo(pick(t.dice, time.Second, 5*time.Second, 30*time.Second)))
		case len(tr.due) > 0 && t.oneIn(3):
			if r := pick(t.dice, tr.due...); (r.fate == late) == (t.now.Sub(r.at) > tr.lease) {
				tr.settle(r)
			}
		default:
			r := tr.reserve(largest)
			judge(r)
			tr.requests = append(tr.requests, r)
			if r.fate != lost {
				tr.due = append(tr.due, r)
			}
			if !r.passed && r.fate != lost && t.oneIn(2) {
				tr.settle(r)
			}
		}
	}
}

// wait first sends the settles that would otherwise be later than their fate says. Envoy settles a refusal at once.
func (tr *traffic) wait(d time.Duration) {
	for _, r := range slices.Clone(tr.due) {
		if !r.passed || r.fate != late && tr.t.now.Add(d).Sub(r.at) >= tr.lease {
			tr.settle(r)
		}
	}
	tr.t.wait(d)
}

func (tr *traffic) reserve(largest uint64) *request {
	t := tr.t
	r := &request{id: pick(t.dice, "x", "y"), fate: pick(t.dice, prompt, prompt, prompt, costless, lost), at: t.now, estimate: t.between(1, largest)}
	if tr.unique {
		r.id, r.fate = fmt.Sprint(len(tr.requests)), pick(t.dice, r.fate, r.fate, r.fate, repeated, late)
	}
	half := "rls.reserve"
	if tr.receipts { // Each is settled with a cost. Doing so twice must change nothing.
		half, r.fate = byReceipt, pick(t.dice, prompt, prompt, lost)
	}
	a := tr.send(call{items: []item{{who: tr.who, cost: r.estimate, own: true, half: half, id: r.id}}})
	r.passed, r.receipt = a.passed, a.receipt
	if r.passed {
		r.used = t.between(0, r.estimate+1)
	}
	if r.passed && tr.frugal {
		r.used = pick(t.dice, 0, t.between(0, r.estimate))
	}
	t.reach("a refusal under an ID in use", !r.passed && slices.ContainsFunc(tr.due, func(other *request) bool { return other.id == r.id }))
	return r
}

func (tr *traffic) settle(r *request) {
	settle := call{items: []item{{who: tr.who, cost: r.used, own: r.fate != costless, half: "rls.settle", id: r.id}}}
	if tr.receipts {
		for range tr.t.between(1, 2) {
			tr.tell(fmt.Sprintf("the receipt of %s costs %d", r.id, r.used))
			tr.fleet.settle(tr.t.now, r.receipt, r.used)
		}
		tr.t.reach(byReceipt, r.passed)
	} else {
		require.True(tr.t, tr.send(settle).passed, "a settle is never refused")
	}
	if r.fate == repeated {
		tr.send(settle)
	}
	r.settledAt, tr.due = tr.t.now, slices.DeleteFunc(tr.due, func(other *request) bool { return other == r })
	tr.t.reach(r.fate, r.passed)
}

// ledger has, for each request that passed, the least that must still count as admitted and the most that may be charged.
func (tr *traffic) ledger(l limit) (book ledger, debt bool) {
	var entries []entry
	for _, r := range tr.requests {
		if !r.passed {
			continue
		}
		least, most, afterwards := r.estimate, r.estimate, uint64(0)
		if r.corrected() {
			least, afterwards = min(r.estimate, r.used), r.used-min(r.estimate, r.used)
			if l.algorithm != tokenBucket || r.settledAt.Equal(r.at) { // A refill may have returned it already.
				most = least
			}
		}
		if !r.settledAt.IsZero() && (r.fate == repeated || r.fate == late) {
			afterwards += r.used
		}
		admitted, charged, charge := tr.entry(l, r.at, least), tr.entry(l, r.at, most), tr.entry(l, r.settledAt, afterwards)
		admitted.admitted, charged.charged, charge.charged = true, true, true
		if entries = append(entries, admitted, charged); afterwards > 0 {
			entries, debt = append(entries, charge), true
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return a.at.Compare(b.at) })
	book = ledger{}
	book.add(entries...)
	return book, debt
}

func (tr *traffic) entry(l limit, at time.Time, cost uint64) entry {
	return entry{at: at, limit: l, amount: float64(l.amount), cost: float64(cost)}
}

var settleCases = []string{prompt, costless, repeated, late, byReceipt, "a refusal under an ID in use", "refused"}

// With two limits, a Cluster decides each reserve in steps, and withdraws what the other limit refuses.
func TestReservationsNeitherCreateNorLoseBudget(t *testing.T) {
	forSeeds(t, 120, settleCases, func(t *trial) {
		ls := []limit{t.plainLimit("a"), t.plainLimit("b")}[:t.between(1, 2)]
		tr := t.newTraffic(ls...)
		tr.run(4, func(r *request) {
			fits := true
			for _, l := range ls {
				book, debt := tr.ledger(l)
				en := tr.entry(l, r.at, r.estimate)
				fits = fits && book.fits(en, en.cost) && (!debt || l.algorithm != slidingCounter)
				require.False(t, r.passed && book.tooMuch(en), "%s admitted too much", l.name)
			}
			require.False(t, !r.passed && fits && tr.unique, "it was within every limit")
			t.reach("refused", !r.passed)
		})
	})
}

func TestNoMoreAreInFlightThanThereArePlaces(t *testing.T) {
	forSeeds(t, 90, settleCases, func(t *trial) {
		places := limit{name: "a", algorithm: concurrency, amount: t.between(1, 6)}
		ls := []limit{places, t.plainLimit("b")}[:t.between(1, 2)]
		tr := t.newTraffic(ls...)
		tr.run(1, func(r *request) {
			var inFlight uint64
			for _, other := range tr.requests {
				if other.passed && other.settledAt.IsZero() && r.at.Sub(other.at) < tr.lease {
					inFlight++
				}
			}
			require.False(t, r.passed && inFlight >= places.amount, "%d were in flight", inFlight)
			require.False(t, !r.passed && inFlight < places.amount && tr.unique && len(ls) == 1, "only %d were in flight", inFlight)
			t.reach("refused", !r.passed)
		})
	})
}

// A bucket is kept near empty by large estimates, of which little is used, so most settles have something to give back.
func TestOverlappingReservationsStayWithinBurstAndRefill(t *testing.T) {
	forSeeds(t, 150, []string{"refused"}, func(t *trial) {
		l := limit{name: "a", algorithm: tokenBucket, amount: 60, burst: 100, period: time.Minute}
		tr := t.newTraffic(l)
		tr.frugal = true
		tr.run(50, func(r *request) { t.reach("refused", !r.passed) })
		for _, r := range slices.Clone(tr.due) {
			if r.fate != late {
				tr.settle(r)
			}
		}
		for range 120 {
			r := tr.reserve(1)
			tr.requests = append(tr.requests, r)
		}
		for i, first := range tr.requests {
			var final uint64
			for _, r := range tr.requests[i:] {
				if r.passed && r.corrected() {
					final += r.used
				} else if r.passed {
					final += r.estimate
				}
				require.LessOrEqual(t, float64(final), 100+r.at.Sub(first.at).Seconds())
			}
		}
	})
}

// The operator's change comes between the two halves, and is taken back afterwards.
func TestASettleReachesItsReserveWhateverCameBetween(t *testing.T) {
	forSeeds(t, 60, []string{"unlimited", "blocked", "amount"}, func(t *trial) {
		rate := t.limitOf("a", pick(t.dice, tokenBucket, slidingCounter, slidingLog, fixedWindow))
		rate.amount, rate.countBy = 12, pick(t.dice, byBoth, byPlan)
		s := t.serve("fleet", rules{{plan: "p", limits: []limit{rate, {name: "b", algorithm: concurrency, amount: 3}}}})
		who, kind := descriptor{"p", "ann"}, pick(t.dice, "unlimited", "blocked", "amount")
		half := pick(t.dice, byReceipt, "rls.reserve")
		a := s.send(call{items: []item{{who: who, cost: 9, own: true, half: half, id: "x"}}})

		o := override{who: who, unlimited: kind == "unlimited", until: forever}
		if kind == "amount" {
			o.amount = 2
		}
		s.override(o)
		if half == byReceipt {
			s.fleet.settle(t.now, a.receipt, 2)
		} else {
			s.send(call{items: []item{{who: who, cost: 2, own: true, half: "rls.settle", id: "x"}}})
		}
		s.setOverrides(nil)
		require.Equal(t, map[string]balance{"a": {10, 12}, "b": {3, 3}}, s.inspect(who))
		t.reach(kind, true)
	})
}

// Every login is correct, and so is settled at no cost.
func TestRequestsThatEndAtNoCostNeverStartACooldown(t *testing.T) {
	forSeeds(t, 60, []string{"refused"}, func(t *trial) {
		l := t.limitOf("a", pick(t.dice, tokenBucket, slidingCounter, slidingLog, fixedWindow))
		l.amount, l.cooldown, l.period = t.between(1, 5), time.Hour, 24*time.Hour
		s, who := t.serve("fleet", rules{{plan: "p", limits: []limit{l}}}), descriptor{"p", "ann"}
		var running []string
		for n := range 40 {
			t.wait(t.upTo(pick(t.dice, 0, time.Second)))
			if len(running) > 0 && t.oneIn(3) {
				s.fleet.settle(t.now, running[0], 0)
				running = running[1:]
				continue
			}
			reserve := item{who: who, cost: 1, own: true, half: byReceipt}
			a := s.send(call{items: []item{reserve, {who: who, own: true}}[:1+n%2]})
			if a.passed {
				running = append(running, a.receipt)
			} else {
				require.Equal(t, time.Second, a.retryAfter)
			}
			t.reach("refused", !a.passed)
		}
	})
}
