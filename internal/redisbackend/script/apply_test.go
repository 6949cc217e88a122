package script

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/store"
)

// Answers come from Go's replay of a batch. So this keeps each counter in Go as well, from the start and whole, and holds
// both the answers and what Lua has stored to that. A batch that the plain script can take goes to either.
func TestBothScriptsStoreWhatApplyWorksOut(t *testing.T) {
	s, reached := startServer(t), map[string]int{}
	steps := []time.Duration{0, 0, time.Microsecond, 3333 * time.Millisecond, 7 * time.Second, 20 * time.Second, time.Minute, -9 * time.Second}
	for seed := range uint64(180) {
		tr, at := newTraffic(t, seed), start
		m := model{t: t, reached: reached, kept: map[keyName]store.Counter{}}
		for step := range 50 {
			at = at.Add(pick(tr.dice, steps...))
			if tr.oneIn(40) {
				at = at.Add(-100 * time.Second)
			}
			calls := tr.batch(at)
			if len(calls) == 0 {
				continue
			}
			s.general = tr.oneIn(4)
			batch, keys := s.run(at, calls...)
			m.where, m.now = fmt.Sprintf("seed %d, step %d", seed, step), store.Instant(at)
			m.apply(batch, calls)
			for i := range keys {
				m.compare(&batch.keys[i], keys[i])
			}
			m.reach("plain", batch.Script() == &Plain)
		}
	}
	for kind := store.Take; kind <= store.Deliver; kind++ {
		assert.Greater(t, reached[fmt.Sprint("kind ", kind)], 50, kind)
	}
	for _, name := range []string{"plain", "a long log", "many leases", "a group", "a moved window", "a guard", "a kept settle", "a parcel sent again"} {
		assert.Greater(t, reached[name], 50, name)
	}
}

// Random traffic seldom keeps so many reservations open that their ends are rounded.
func TestTheGeneralScriptKeepsManyLeasesAsApplyDoes(t *testing.T) {
	s, d := startServer(t), dice{rand.New(rand.NewPCG(1, 0))}
	m := model{t: t, reached: map[string]int{}, kept: map[keyName]store.Counter{}}
	at := start
	for step := range 600 {
		at = at.Add(pick(d, 0, time.Millisecond, 700*time.Millisecond))
		var calls []*call
		for range 1 + d.IntN(3) {
			op := take("busy")
			op.Kind, op.Capacity = pick(d, store.Take, store.Take, store.Settle), 1e6
			op.Request, op.Lease = limits.RequestID(1+d.IntN(200)), 60e6
			calls = append(calls, callOf(op))
		}
		batch, keys := s.run(at, calls...)
		m.where, m.now = fmt.Sprint("step ", step), store.Instant(at)
		m.apply(batch, calls)
		for i := range keys {
			m.compare(&batch.keys[i], keys[i])
		}
		leases := m.counters[calls[0].ops[0].Counter].Leases
		m.reach("rounded", len(leases.Ends) > store.ExactLeases)
		m.reach("expired", leases.Expired > 0)
	}
	assert.Greater(t, m.reached["rounded"], 50)
	assert.Greater(t, m.reached["expired"], 50)
}

// model keeps in Go what the scripts should have stored.
type model struct {
	t       *testing.T
	reached map[string]int
	kept    map[keyName]store.Counter // each with the one record that its key is for

	where    string
	now      float64
	counters map[limits.CounterID]*store.Counter // of the batch
	terms    map[limits.CounterID][]algo.Terms   // of its operations on each
}

func (m *model) reach(name string, reached bool) { m.reached[name] += int(bit(reached)) }

func (m *model) apply(b *Batch, calls []*call) {
	m.counters, m.terms = map[limits.CounterID]*store.Counter{}, map[limits.CounterID][]algo.Terms{}
	for _, k := range b.keys {
		switch c, kept := m.counters[k.counter], m.kept[k.keyName]; {
		case k.record == counterRecord:
			m.counters[k.counter] = &store.Counter{State: kept.State}
		case k.record == deliveriesRecord:
			c.Deliveries = copyOf(kept.Deliveries)
		case k.request == 0:
			c.Leases = copyOf(kept.Leases)
			c.Leases.Reservations = map[limits.RequestID]*store.Reservation{}
		default:
			c.Leases.Reservations[k.request] = copyOf(copyOf(kept.Leases).Reservations[0])
		}
	}
	for _, c := range calls {
		var own []*store.Counter
		for _, op := range c.ops {
			m.terms[op.Counter] = append(m.terms[op.Counter], op.Terms)
			own = append(own, m.counters[op.Counter])
			m.reach(fmt.Sprint("kind ", op.Kind), true)
			m.reach("a moved window", op.Moved(own[len(own)-1].At) != own[len(own)-1].At)
			m.reach("a group", op.Group != 0)
			m.reach("a kept settle", op.Kind == store.Settle && op.At != 0)
			for _, d := range copyOf(own[len(own)-1].Deliveries).Latest {
				m.reach("a parcel sent again", op.Parcel != nil && d.Number == op.Parcel.Number)
			}
		}
		want := make([]store.Result, len(c.ops))
		store.Apply(c.ops, c.others, own, m.now, want)
		for i := range want {
			want[i].After, c.results[i].After = store.Snapshot{}, store.Snapshot{} // compare sees to the states.
		}
		require.Equal(m.t, want, c.results, "%s: %+v", m.where, c.ops)
	}
}

func copyOf[T store.Leases | store.Reservation | store.Deliveries](record *T) *T {
	if record == nil {
		return new(T)
	}
	return new(*record)
}

func (m *model) compare(k *key, got stored) {
	c := m.counters[k.counter]
	switch {
	case k.record == counterRecord:
		m.compareCounter(k, c, got)
	case k.record == deliveriesRecord:
		d := *c.Deliveries
		d.Changed = false
		m.compareRecord(k, got, c.Deliveries.Changed, d.ExpiresAt(), store.Counter{Deliveries: &d}, store.Counter{Deliveries: decodeDeliveries(got.value)})
	case k.request == 0:
		x, found := c.Leases, decodeLeases(got.value)
		want := store.Leases{At: x.At, Generation: x.Generation, Open: x.Open, Expired: x.Expired, Offences: x.Offences, ForgetAt: x.ForgetAt}
		want.Ends, want.Reservations = append([]store.LeaseEnd{}, x.Ends...), found.Reservations
		if x.Open > 0 {
			want.Estimates, want.Returned = x.Estimates, x.Returned
		}
		m.reach("many leases", len(x.Ends) > 5)
		m.compareRecord(k, got, x.Changed, x.ExpiresAt(), store.Counter{Leases: &want}, store.Counter{Leases: found})
	default:
		r := *c.Leases.Reservations[k.request]
		changed := r.Changed
		r.Changed = false
		if r.Doubt {
			r.Since = 0
		}
		holding := func(r *store.Reservation) store.Counter {
			return store.Counter{Leases: &store.Leases{Reservations: map[limits.RequestID]*store.Reservation{0: r}}}
		}
		m.compareRecord(k, got, changed, r.End, holding(&r), holding(decodeReservation(got.value)))
	}
}

func (m *model) compareCounter(k *key, c *store.Counter, got stored) {
	where := fmt.Sprintf("%s: %v", m.where, k.op.Algorithm)
	m.reach("a long log", k.found == sampledLog)
	m.reach("a guard", c.Guard.Waived > 0)
	if !c.Changed {
		require.Negative(m.t, got.life, "%s was written for nothing", where)
		return
	}
	m.kept[k.keyName] = store.Counter{State: c.State}
	require.Equal(m.t, describe(c.State, k.op, m.now), describe(decodeState(got.value, k.op.Algorithm), k.op, m.now), where)
	expiresBy := func(terms algo.Terms) bool {
		life := time.Duration(max(c.ExpiresAt(&terms)-m.now, 0)) * time.Microsecond
		return got.life >= life-time.Millisecond && got.life < life+2*time.Second
	}
	require.True(m.t, slices.ContainsFunc(m.terms[k.counter], expiresBy), "%s expires after %v", where, got.life)
}

func (m *model) compareRecord(k *key, got stored, changed bool, expires float64, want, found store.Counter) {
	where := fmt.Sprintf("%s: %s of a %v", m.where, tags[k.record], k.op.Algorithm)
	switch {
	case !changed:
		require.Negative(m.t, got.life, "%s was written for nothing", where)
	case expires <= m.now:
		require.Empty(m.t, got.value, where)
		delete(m.kept, k.keyName)
	default:
		require.Equal(m.t, want, found, where)
		require.InDelta(m.t, expires-m.now+1e6, store.Micros(got.life), 1e6+1000, where)
		m.kept[k.keyName] = want
	}
}

// describe gives a log as the number of units in view at each time, since Redis has an entry for each unit.
func describe(s store.State, op *store.Op, now float64) string {
	if op.Algorithm != algo.SlidingLog {
		return fmt.Sprintf("%+v", s)
	}
	op.Algorithm.Arithmetic().Advance(&s.State, &op.Terms, now)
	units := map[float64]float64{}
	for i, m := range s.Marks {
		before := s.Marks[len(s.Marks)-1].Total - s.Used
		if i > 0 {
			before = s.Marks[i-1].Total
		}
		units[m.At] += m.Total - before
	}
	return fmt.Sprint(s.At, s.CooldownEnd, units)
}
