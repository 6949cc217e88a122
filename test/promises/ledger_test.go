package promises

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// entry is what one descriptor of a call asked of one enforced limit, and what came of it.
type entry struct {
	at      time.Time
	counter string
	limit   limit // as in the rules
	quota   bool

	amount     float64 // in force
	overridden bool
	unlimited  bool

	cost     float64
	admitted bool // it passed, and was not given back
	charged  bool // the rules let it count: it passed or is charged always, and no refund was sure to be honoured
	fitted   bool // the ledger had room for it
}

// entries lists what a call asked for.
func (e event) entries() (all []entry) {
	for n, i := range e.call.items {
		r := e.rules.of(i.who)
		for _, l := range r.enforced() {
			charge := l.charging()
			forced := charge == always || charge == unset && i.own
			givenBack := e.refunded && charge == always
			en := entry{
				at: e.at, counter: r.counter(l, i.who.user), limit: l, quota: r.quota, amount: float64(l.amount),
				cost:     float64(e.call.costOf(i)) * float64(max(l.cost, 1)),
				admitted: e.answer.passed && !e.answer.statuses[n].refused && !givenBack,
				charged:  (e.answer.passed || forced) && !givenBack,
			}
			if o, ok := e.overrideOf(i.who, l); ok {
				en.amount, en.overridden, en.unlimited = float64(o.amount), true, o.unlimited
			}
			if en.unlimited || en.amount == 0 && r.shares(l) {
				en.admitted, en.charged = en.admitted && !en.unlimited, false
			}
			all = append(all, en)
		}
	}
	return all
}

// overrideOf returns the descriptor's latest override of a limit, unless that is an amount or there is none: then it is
// the latest amount that any descriptor has set on the same counter.
func (e event) overrideOf(who descriptor, l limit) (found override, ok bool) {
	counter := e.rules.of(who).counter(l, who.user)
	for _, o := range slices.Backward(e.overrides) {
		switch {
		case !e.at.Before(o.until) || !o.covers(l):
		case o.who == who && o.amount == 0:
			return o, true
		case !ok && o.amount > 0 && e.rules.of(o.who).counter(l, o.who.user) == counter:
			found, ok = o, true
		}
	}
	return found, ok
}

// capacity is the most that fits at once. A burst follows an override in proportion, so it may have a fraction.
func (en entry) capacity() float64 {
	if en.amount == 0 {
		return 0
	}
	return max(float64(cmp.Or(en.limit.burst, en.limit.amount))*en.amount/float64(en.limit.amount), 1)
}

// ledger holds the entries of each counter, oldest first. It keeps no balance. It adds up spans of time to answer two
// questions, "was this surely too much?" and "did this surely fit?", and between the two the service may choose.
type ledger map[string][]entry

func (l ledger) add(entries ...entry) {
	for _, en := range entries {
		l[en.counter] = append(l[en.counter], en)
	}
}

// span is the entries from some instant until now.
type span struct {
	length            time.Duration
	admitted, charged float64
	slowest, fastest  float64 // of the amounts that were in force
}

// spans returns the empty span, and then those that begin with each of a counter's entries, latest first.
func (l ledger) spans(now entry) []span {
	s := span{slowest: now.amount, fastest: now.amount}
	all := []span{s}
	for _, en := range slices.Backward(l[now.counter]) {
		s.length = now.at.Sub(en.at)
		if en.admitted {
			s.admitted += en.cost
		}
		if en.charged {
			s.charged += en.cost
		}
		if en.amount > 0 {
			s.slowest, s.fastest = min(s.slowest, en.amount), max(s.fastest, en.amount)
		}
		all = append(all, s)
	}
	return all
}

// inWindow and inPeriod report whether a span lies in the entry's aligned window, and in the period before the entry.
// What came exactly one period ago no longer counts.
func (en entry) inWindow(s span) bool { return s.length <= en.at.Sub(en.limit.window(en.at)) }
func (en entry) inPeriod(s span) bool { return s.length < en.limit.period }

// earned is what an amount for each period comes to in some time.
func (en entry) earned(amount float64, d time.Duration) float64 {
	return amount * float64(d.Milliseconds()) / float64(en.limit.period.Milliseconds())
}

// tooMuch reports whether admitting en, after all that was admitted, breaks its limit.
func (l ledger) tooMuch(en entry) bool {
	need := max(en.cost, 1)
	return !en.unlimited && slices.ContainsFunc(l.spans(en), func(s span) bool {
		switch en.limit.algorithm {
		case tokenBucket:
			return s.admitted+need > math.Ceil(en.capacity())+en.earned(s.fastest, s.length)
		case leakyBucket:
			return en.amount == 0 || s.admitted > en.earned(s.fastest, s.length+en.limit.maxWait)
		case slidingLog:
			return en.inPeriod(s) && s.admitted+need > en.amount
		default:
			return en.inWindow(s) && s.admitted+need > en.amount
		}
	})
}

// fits reports whether need is within en's limit, after all that may have been charged.
func (l ledger) fits(en entry, need float64) bool {
	return en.unlimited || need <= math.Floor(en.capacity()) && !slices.ContainsFunc(l.spans(en), func(s span) bool {
		switch en.limit.algorithm {
		case tokenBucket:
			return s.charged+need > math.Floor(en.capacity())+en.earned(s.slowest, s.length)
		case leakyBucket:
			return s.charged+need-1 > en.earned(s.slowest, s.length+en.limit.maxWait)
		case slidingLog, slidingCounter:
			return en.inPeriod(s) && s.charged+need > en.amount
		default:
			return en.inWindow(s) && s.charged+need > en.amount
		}
	})
}

// excused reports whether a limit may refuse what fits: in a cooldown, or if it is a sliding counter that may have been in
// debt, through a charge that did not fit or an amount that has fallen.
func (l ledger) excused(en entry) bool {
	return !en.unlimited && slices.ContainsFunc(l[en.counter], func(old entry) bool {
		cooling := !old.fitted && en.at.Sub(old.at) < en.limit.cooldown
		debt := old.charged && (!old.fitted && en.limit.charging() != allowed || old.amount > en.amount)
		return cooling || debt && en.limit.algorithm == slidingCounter
	})
}

// need is what all of a call's entries ask of one's counter. A cost of 0 asks for 1.
func need(entries []entry, of entry) (total float64) {
	for _, en := range entries {
		if en.counter == of.counter && !en.unlimited {
			total += max(en.cost, 1)
		}
	}
	return total
}

// replaceLast corrects the entries that were last added.
func (l ledger) replaceLast(entries []entry) {
	for _, en := range entries {
		l[en.counter] = l[en.counter][:len(l[en.counter])-1]
	}
	l.add(entries...)
}
