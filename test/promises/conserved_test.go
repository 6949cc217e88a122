package promises

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// One service gets calls, and in any order the refunds of those that it refused. Another gets only the calls that the
// first admitted. Both must end with the same balances.
func TestRefusalsAndTheirRefundsLeaveTheBalanceWhereItWas(t *testing.T) {
	cases := forEachAlgorithm("charge "+always, "charge "+allowed, "charge "+unset, "deep debt", "huge cost on a fixed window",
		"refused by another limit", "several refunds due", "admitted meanwhile", "time passed")
	forSeeds(t, 150, cases, func(t *trial) {
		// A quota without room lets a call pass uncharged, so the two services could differ by right.
		rs := t.rules().edited(func(r *rule, _ *limit) { r.quota = false })
		s, spared := t.serve("refunded", rs), t.serve("spared", rs)
		descriptors := rs[:2].descriptors()
		for range t.between(0, 12) {
			t.pause()
			c := callOf(pick(t.dice, descriptors...))
			s.send(c)
			spared.send(c)
		}

		r := &refunds{t: t, service: s, due: map[string]int{}, unpromised: map[string]bool{}}
		own := pick(t.dice, func() bool { return true }, func() bool { return false }, func() bool { return t.oneIn(2) })
		for range 10 {
			c := t.call(descriptors, own)
			if t.oneIn(3) {
				c.cost, c.items[0].cost = t.between(1, 1000), pick(t.dice, 1000, t.rand.Uint64())
			}
			if r.send(c) && !spared.send(c).passed {
				require.NotEmpty(t, r.unpromised, "a call passed only thanks to refusals and their refunds")
				return
			}
			switch t.rand.IntN(8) {
			case 0:
				r.wait(t.upTo(2 * time.Second))
			case 1, 2:
				r.refundOne()
			}
		}
		for len(r.refused) > 0 {
			r.refundOne()
		}

		for _, who := range descriptors {
			want, got := spared.inspect(who), s.inspect(who)
			for _, l := range rs.of(who).limits {
				switch counter := rs.of(who).counter(l, who.user); {
				case r.unpromised[counter]:
				case l.charging() == unset && r.ownCosts: // They are charged, and no refund is taken.
					require.LessOrEqual(t, got[l.name].left, want[l.name].left, counter)
				default:
					require.Equal(t, want[l.name].left, got[l.name].left, counter)
					r.reach(counter)
				}
			}
		}
	})
}

// refunds owes a service the refund of each call that it refuses. A refund has no ID, so after some events it cannot be
// matched with its call; refunds notes the counters that this has happened to.
type refunds struct {
	t       *trial
	service *service

	refused    []event        // and not yet refunded
	due        map[string]int // how many of them name each counter
	unpromised map[string]bool

	ownCosts bool // have been sent
	cases    []counterCase
}

type counterCase struct{ counter, name string }

func (r *refunds) send(c call) (passed bool) {
	a := r.service.send(c)
	e := r.service.history[len(r.service.history)-1]
	r.ownCosts = r.ownCosts || c.hasOwnCost()
	for _, en := range e.entries() {
		if a.passed {
			r.note(en.counter, "admitted meanwhile", r.due[en.counter] > 0)
			continue
		}
		r.due[en.counter]++
		r.note(en.counter, en.limit.algorithm, true)
		r.note(en.counter, "charge "+en.limit.charging(), true)
		r.note(en.counter, "several refunds due", en.charged && r.due[en.counter] > 2)
		r.note(en.counter, "deep debt", en.charged && en.cost > 2*en.capacity())
		r.note(en.counter, "huge cost on a fixed window", en.charged && en.cost > 1<<53 && en.limit.algorithm == fixedWindow)
		r.note(en.counter, "refused by another limit", en.charged && slices.ContainsFunc(a.statuses, func(s status) bool { return !s.refused }))
	}
	if !a.passed {
		r.refused = append(r.refused, e)
		r.excuseWhole(e.call)
	}
	return a.passed
}

func (r *refunds) refundOne() {
	if len(r.refused) == 0 {
		return
	}
	i := r.t.rand.IntN(len(r.refused))
	e := r.refused[i]
	r.refused = slices.Delete(r.refused, i, i+1)
	r.service.send(e.call.refunded())
	for _, en := range e.entries() {
		r.due[en.counter]--
	}
	r.excuseWhole(e.call)
}

// owed is a counter that a refund is due to, and that may honour it.
type owed struct {
	counter string
	limit   limit
	balance
}

func (r *refunds) owedTo(c call) (all []owed) {
	for _, i := range c.items {
		rule, balances := r.service.rules.of(i.who), r.service.inspect(i.who)
		for _, l := range rule.limits {
			if counter := rule.counter(l, i.who.user); r.due[counter] > 0 && l.charging() == always {
				all = append(all, owed{counter, l, balances[l.name]})
			}
		}
	}
	return all
}

// excuseWhole is for a counter whose budget is whole, which may forget the calls that it has seen.
func (r *refunds) excuseWhole(c call) {
	for _, o := range r.owedTo(c) {
		if o.left >= o.capacity {
			r.unpromised[o.counter] = true
		}
	}
}

// wait also excuses a counter that comes out of debt, or into another window.
func (r *refunds) wait(d time.Duration) {
	everyone := callOf(r.service.rules.descriptors()...)
	then, before := r.t.now, r.owedTo(everyone)
	r.t.wait(d)
	for i, o := range r.owedTo(everyone) {
		newWindow := o.limit.algorithm != tokenBucket && !o.limit.window(then).Equal(o.limit.window(r.t.now))
		if newWindow || before[i].left < 0 && o.left >= 0 || o.left >= o.capacity {
			r.unpromised[o.counter] = true
		}
		r.note(o.counter, "time passed", o.left != before[i].left)
	}
}

func (r *refunds) note(counter, name string, reached bool) {
	if reached {
		r.cases = append(r.cases, counterCase{counter, name})
	}
}

// reach counts the cases that a counter has been through, now that its balance has been checked.
func (r *refunds) reach(counter string) {
	for _, c := range r.cases {
		r.t.reach(c.name, c.counter == counter)
	}
}

func TestTheRefundOfAnAdmittedCallIsHonouredOnlyIfEveryCallIsCharged(t *testing.T) {
	forSeeds(t, 200, forEachAlgorithm("charge "+always, "charge "+allowed, "charge "+unset), func(t *trial) {
		l := t.limitOf("limit", pick(t.dice, algorithms...))
		l.amount, l.period = 200, 10*time.Second
		s, who := t.serve("service", rules{{plan: "free", limits: []limit{l}}}), descriptor{"free", "ann"}
		for range t.between(1, 3) {
			c := callOf(who)
			c.cost = t.between(1, 3)
			if t.oneIn(2) {
				c.items[0] = item{who: who, cost: c.cost, own: true}
			}
			require.True(t, s.send(c).passed)
		}
		first, want := s.history[0].call, s.inspect(who)[l.name].left
		if l.charging() == always {
			want += int64(first.cost)
		}
		s.send(first.refunded())
		require.Equal(t, want, s.inspect(who)[l.name].left)
		t.reach(l.algorithm, true)
		t.reach("charge "+l.charging(), true)
	})
}
