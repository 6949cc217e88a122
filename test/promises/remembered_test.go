package promises

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// weather changes what the network does to a service's requests.
type weather struct {
	*service
	loses  bool // replies and whole replicas may be lost
	killed bool
}

func (t *trial) newWeather(s *service, loses bool) *weather {
	s.fleet.network.faulty = true
	t.Cleanup(func() { s.fleet.network.setFull(false) })
	return &weather{service: s, loses: loses}
}

// change mostly leaves things as they are.
func (w *weather) change() {
	t, n := w.t, w.fleet.network
	switch t.rand.IntN(24) {
	case 0, 1, 2, 3:
		fates := pick(t.dice, []fate{down}, []fate{notSent}, []fate{answered, notSent, answeredLate, refusedLate}, []fate{answered, answeredLate})
		if w.loses {
			fates = append(fates, replyLost, requestLost)
		}
		n.fate = func() fate {
			f := pick(t.dice, fates...)
			w.tell("a request is " + string(f))
			t.reach(string(f), true)
			return f
		}
	case 4, 5:
		n.fate = nil
	case 6, 7, 8:
		w.tell("late answers arrive")
		n.answerLate()
	case 9, 10:
		w.tell("ledgers are delivered")
		w.fleet.deliver(t.now)
	case 11:
		full := t.oneIn(2)
		w.tell(fmt.Sprint("full: ", full))
		n.setFull(full)
	case 12:
		w.tell("a replica restarts")
		if w.loses {
			w.killed = true
		} else {
			w.fleet.heal(t.now)
		}
		w.fleet.restart(t.rand.IntN(len(w.fleet.replicas)))
	}
}

// The record is what Envoy was told: the cost of each call that passed, the final cost of each reservation, and under
// charge: always every cost that was not refunded.
func TestUsageIsWhatEnvoyWasToldWhateverHappensToTheStore(t *testing.T) {
	cases := []string{
		tokenBucket, slidingCounter, slidingLog, fixedWindow, "exact", "less", byReceipt, "rls.reserve", "refunded", "refused",
		string(down), string(notSent), string(answeredLate), string(refusedLate), string(replyLost), string(requestLost),
	}
	forSeeds(t, 240, cases, func(t *trial) {
		const century = 100 * 365 * 24 * time.Hour // Nothing is refilled, and no window ends.
		ls := []limit{t.plainLimit("a"), t.plainLimit("b")}[:t.between(1, 2)]
		style := pick(t.dice, "", "", "refunded", byReceipt, "rls.reserve")
		for i := range ls {
			ls[i].amount, ls[i].period, ls[i].lease = t.between(60, 120), century, time.Hour
			if style == "refunded" {
				ls[i].algorithm, ls[i].charge = pick(t.dice, fixedWindow, tokenBucket), always
			}
		}
		s := t.serve("fleet", rules{{plan: "p", failureMode: pick(t.dice, "local", "open"), limits: ls}})
		w, who := t.newWeather(s, t.oneIn(3)), descriptor{"p", "ann"}

		// unsure is what the store may have charged, unknown to a replica that was telling Envoy otherwise.
		var passed, all, unsure uint64
		var due []func()
		if style == "refunded" { // A refund may overtake its charge, and would then stop at a whole budget.
			passed, all = 20, 20
			s.send(call{items: []item{{who: who}}, cost: all})
		}
		for n := range 50 {
			w.change()
			t.wait(t.upTo(time.Second))
			if len(due) > 0 && t.oneIn(2) {
				due[0]()
				due = due[1:]
			}
			c := call{items: []item{{who: who}}, cost: t.between(1, 3)}
			reserves := style == byReceipt || style == "rls.reserve"
			if reserves {
				c.items[0] = item{who: who, cost: c.cost, own: true, half: style, id: fmt.Sprint(n)}
			}
			lost, late := s.fleet.network.lost, len(s.fleet.network.late)
			a, final := s.send(c), c.cost
			if w.loses && (!a.passed || reserves) && (s.fleet.network.lost > lost || len(s.fleet.network.late) > late) {
				unsure += c.cost
			}
			if reserves {
				final = t.between(0, c.cost)
				due = append(due, w.settling(c, a, final, &unsure))
			}
			if style == "refunded" && t.oneIn(3) {
				s.send(c.refunded())
				final = 0
				if w.loses {
					unsure += c.cost
				}
			}
			if a.passed {
				passed += final
			}
			all += final
			t.reach("refused", !a.passed)
		}
		for _, settle := range due {
			settle()
		}
		s.fleet.heal(t.now)

		for _, l := range ls {
			record := passed
			if l.charging() == always && style != byReceipt && style != "rls.reserve" {
				record = all
			}
			b := s.inspect(who)[l.name]
			used := uint64(b.capacity - b.left)
			require.LessOrEqual(t, used, record+unsure, l.name)
			if exact := s.fleet.network.lost == 0 && !w.killed; exact && record < 2*l.amount {
				require.Equal(t, record, used, l.name)
				t.reach("exact", true)
				t.reach(style, true)
			}
			t.reach("less", used < record)
			t.reach(l.algorithm, true)
		}
	})
}

// settling returns what ends a request, on whichever replica has its turn then. If its settle is lost, its estimate stands.
func (w *weather) settling(reserve call, a answer, final uint64, unsure *uint64) func() {
	if !a.passed {
		final = 0
	}
	if w.loses {
		*unsure += reserve.cost - final
	}
	return func() {
		if i := reserve.items[0]; i.half == byReceipt {
			w.tell(fmt.Sprintf("the receipt of %s costs %d", i.id, final))
			w.fleet.settle(w.t.now, a.receipt, final)
		} else {
			w.send(call{items: []item{{who: i.who, cost: final, own: true, half: "rls.settle", id: i.id}}})
		}
	}
}

// The client keeps its own log, and holds back any call that would take the last period past the amount. A share may refuse it,
// but the store never does, however much reaches it late.
func TestAClientThatKeptToItsLimitIsNotRefusedWhenTheStoreIsBack(t *testing.T) {
	cases := []string{tokenBucket, slidingCounter, slidingLog, fixedWindow, "took the last of the amount"}
	forSeeds(t, 150, cases, func(t *trial) {
		l := t.limitOf("limit", pick(t.dice, tokenBucket, slidingCounter, slidingCounter, slidingLog, fixedWindow))
		s := t.serve("fleet", rules{{plan: "p", failureMode: pick(t.dice, "local", "open"), limits: []limit{l}}})
		w, spacing := t.newWeather(s, t.oneIn(2)), l.period/time.Duration(l.amount)
		for n := range 80 {
			healthy := n%20 >= 14
			if healthy {
				s.fleet.heal(t.now)
			} else {
				w.change()
			}
			t.wait(pick(t.dice, 0, t.upTo(spacing), t.upTo(2*spacing), t.upTo(l.period/2)))
			c := call{items: []item{{who: descriptor{"p", "ann"}}}, cost: t.between(1, 2)}
			total := c.cost
			for _, e := range s.history {
				if t.now.Sub(e.at) < l.period {
					total += e.call.cost
				}
			}
			if total <= l.amount {
				require.True(t, s.send(c).passed || !healthy, "with this call the last period holds %d of %d", total, l.amount)
				t.reach("took the last of the amount", healthy && total == l.amount)
			}
		}
		t.reach(l.algorithm, true)
	})
}

// Every replica has been told that the limit is spent. One that restarts does so while the store is there, and is told at once.
func TestWhatIsSpentStaysSpentWhileTheStoreIsAway(t *testing.T) {
	forSeeds(t, 90, forEachAlgorithm("cooldown"), func(t *trial) {
		l := t.limit("limit")
		l.period, l.cooldown, l.maxWait = 1000*time.Hour, min(l.cooldown, time.Second)*86400, min(l.maxWait, time.Second)
		s := t.serve("fleet", rules{{plan: "p", failureMode: "local", limits: []limit{l}}})
		w, next := t.newWeather(s, false), func() call { return callOf(descriptor{"p", "ann"}) }
		s.admits(plenty, next)
		for range 30 {
			w.change()
			t.wait(t.upTo(time.Second))
			require.Zero(t, s.admits(3, next))
		}
		t.reach(l.algorithm, true)
		t.reach("cooldown", l.cooldown > 0)
	})
}
