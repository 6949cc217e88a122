package top

import (
	"fmt"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/desc"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/membackend"
)

// replica is an engine and the tracker that watches it.
type replica struct {
	*Tracker
	core *engine.Engine
}

func newReplica(options engine.Options, hideValues bool) replica {
	rule := func(key string, l limits.Limit) *limits.Rule {
		l.Unit, l.Cost = limits.Year, 1
		return &limits.Rule{Key: key, Limits: []*limits.Limit{&l}}
	}
	options.Store = membackend.New(1000, nil)
	r := replica{New(desc.Viewer{Hide: hideValues}), engine.New(options)}
	r.core.SetRules(limits.NewRuleSet(&limits.Domain{Name: "shop", Rules: []*limits.Rule{
		rule("user", limits.Limit{Name: "free", Rate: limits.Rate{Amount: 2}}),
		rule("login", limits.Limit{Rate: limits.Rate{Amount: 1}, Cooldown: time.Hour}),
		rule("trial", limits.Limit{Rate: limits.Rate{Amount: 1}, Shadow: true}),
		rule("quota", limits.Limit{Rate: limits.Rate{Amount: 1}, Quota: true}),
		rule("banned", limits.Limit{}),
		rule("free", limits.Limit{Rate: limits.Rate{Amount: limits.MaxAmount}}),
	}}))
	return r
}

func (r replica) decide(descriptors ...string) (*limits.Call, *engine.Verdict) {
	call := &limits.Call{Domain: "shop"}
	for _, text := range descriptors {
		entries, _ := limits.ParseEntries(text)
		call.Descriptors = append(call.Descriptors, limits.Descriptor{Entries: entries})
	}
	return call, r.core.Decide(call, time.Now())
}

func (r replica) call(times int, descriptors ...string) {
	for range times {
		call, v := r.decide(descriptors...)
		r.Observe(call, v, 0)
	}
}

func lines(tallies ...[]Tally) (lines []string) {
	var all []Tally
	for _, list := range tallies {
		all = append(all, list...)
	}
	for _, row := range Merge(all, Window, time.Now()) {
		lines = append(lines, fmt.Sprintf("%d %s %s %s", row.Count, row.Descriptor, row.Limit, row.Reason))
	}
	return lines
}

func TestRefusalsAreListedWithLimitAndReason(t *testing.T) {
	r := newReplica(engine.Options{}, false)
	r.call(12, "user=u1", "free=x")
	r.call(3, "user=u2")
	r.call(2, "user=u3")
	r.call(6, "login=u1")
	r.call(4, "trial=u1")
	r.call(1, "quota=a")
	r.call(1, "quota=a", "quota=b") // passes on b

	assert.Equal(t, []string{"10 user=u1 free over_limit", "5 login=u1 login cooldown", "1 user=u2 free over_limit"}, lines(r.Report().Refused))
	assert.Equal(t, []string{"3 trial=u1 trial shadow"}, lines(r.Report().Shadow))
	assert.Empty(t, r.Report().Unmatched)
}

func TestShadowModeRefusesNoOne(t *testing.T) {
	r := newReplica(engine.Options{Shadow: true}, false)
	r.call(5, "user=u1")
	assert.Empty(t, r.Report().Refused)
	assert.Equal(t, []string{"3 user=u1 free shadow"}, lines(r.Report().Shadow))
}

func TestUnmatchedAreCountedByKindWithARecentExample(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(engine.Options{}, false)
		for i := range 5000 {
			r.call(1, fmt.Sprintf("usr=u%d", i))
		}
		r.call(2, "a=1,b=2")
		r.call(1, "b=2,a=1")
		time.Sleep(time.Second)
		r.call(1, "usr=latest")
		assert.Equal(t, []string{"5001 usr=latest  ", "2 a=1,b=2  ", "1 b=2,a=1  "}, lines(r.Report().Unmatched))
	})
}

func TestCountsLeaveTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(engine.Options{}, false)
		r.call(7, "banned=u1")
		time.Sleep(3 * time.Minute)
		r.call(2, "banned=u1")
		old := r.Report().Refused
		assert.Equal(t, []string{"9 banned=u1 banned over_limit"}, lines(old))

		time.Sleep(2*time.Minute + 10*time.Second)
		assert.Equal(t, []string{"2 banned=u1 banned over_limit"}, lines(r.Report().Refused))
		assert.Equal(t, lines(r.Report().Refused), lines(old), "a report ages by itself")

		time.Sleep(4 * time.Minute)
		assert.Empty(t, r.Report().Refused)
		assert.Empty(t, lines(old))
	})
}

func TestASpanCoversAtLeastTheTimeAskedFor(t *testing.T) {
	for _, since := range []time.Duration{5 * time.Second, 25 * time.Second, time.Minute, Window, 6 * time.Minute, 7 * time.Minute, LongWindow} {
		for _, phase := range []time.Duration{0, 9 * time.Second, 90 * time.Second, 119 * time.Second} {
			synctest.Test(t, func(t *testing.T) {
				r := newReplica(engine.Options{}, false)
				report, step := r.Report, 10*time.Second
				if since > Window {
					report, step = r.LongReport, 2*time.Minute
				}
				time.Sleep(phase)
				r.call(3, "banned=u1")
				time.Sleep(since - time.Second)
				assert.Len(t, Merge(report().Refused, Span(since), time.Now()), 1, "since %v, at %v", since, phase)
				time.Sleep(Span(since) - since + time.Second + step)
				assert.Empty(t, Merge(report().Refused, Span(since), time.Now()), "since %v, at %v", since, phase)
			})
		}
	}
}

func TestReplicasAddUp(t *testing.T) {
	a, b := newReplica(engine.Options{}, false), newReplica(engine.Options{}, false)
	a.call(5, "banned=a")
	a.call(3, "banned=both")
	b.call(4, "banned=both")
	assert.Equal(t, []string{"7 banned=both banned over_limit", "5 banned=a banned over_limit"}, lines(a.Report().Refused, b.Report().Refused))
}

func TestNoisyKeysSurviveAFloodOfOneOffs(t *testing.T) {
	const oneOffs = 60_000
	r := newReplica(engine.Options{}, false)
	r.call(500, "banned=before")
	call, v := r.decide("banned=one-off")
	for i := range oneOffs {
		v.Outcomes[0].Counter = v.Outcomes[0].Counter.Derive("next")
		r.Observe(call, v, 0)
		if i > oneOffs/2 && i%30 == 0 {
			r.call(1, "banned=during")
		}
	}
	rows := Merge(r.Report().Refused, Window, time.Now())
	require.Len(t, rows, MaxKeys)
	assert.Equal(t, "banned=during", rows[0].Descriptor)
	assert.InDelta(t, 850, rows[0].Count, 149, "of 999, all but the few before it got in")
	assert.Equal(t, "banned=before", rows[1].Descriptor)
	assert.EqualValues(t, 500, rows[1].Count)
}

func TestConcurrentCallsAreAllCounted(t *testing.T) {
	r := newReplica(engine.Options{}, false)
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() { r.call(500, "banned=u1"); r.Report() })
	}
	group.Wait()
	assert.Equal(t, []string{"4000 banned=u1 banned over_limit"}, lines(r.Report().Refused))
}

func TestNothingOfTheCallIsKept(t *testing.T) {
	r := newReplica(engine.Options{}, false)
	message := []byte("shopusru1")
	text := unsafe.String(&message[0], len(message))
	call, v := r.decide("usr=u1")
	call.Domain, call.Descriptors[0].Entries[0] = text[:4], limits.Entry{Key: text[4:7], Value: text[7:]}
	r.Observe(call, v, 0)
	clear(message)

	kept := r.Report().Unmatched[0]
	assert.Equal(t, []string{"shop", "usr=u1", "shop usr=u1"}, []string{kept.Domain, kept.Descriptor, kept.Args})
}

func TestHiddenValuesAreNotKept(t *testing.T) {
	r := newReplica(engine.Options{}, true)
	r.call(3, "banned=secret1", "trial=secret2", "usr=secret3")
	r.call(1, "banned=secret4")
	assert.Equal(t, []string{"3 banned=(hidden) banned over_limit", "1 banned=(hidden) banned over_limit"}, lines(r.Report().Refused))
	assert.NotContains(t, fmt.Sprintf("%#v", r.Report()), "secret")
}

func TestRepeatsAllocateNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(engine.Options{}, false)
		for _, descriptor := range []string{"free=u1", "banned=u1", "usr=u1"} {
			call, v := r.decide(descriptor)
			assert.Zero(t, testing.AllocsPerRun(100, func() { r.Observe(call, v, 0) }), descriptor)
		}
	})
}

func BenchmarkObserve(b *testing.B) {
	for name, descriptor := range map[string]string{"allowed": "free=u1", "one refused key": "banned=u1", "unmatched": "usr=u1"} {
		b.Run(name, func(b *testing.B) {
			r := newReplica(engine.Options{}, false)
			call, v := r.decide(descriptor)
			b.RunParallel(func(calls *testing.PB) {
				for calls.Next() {
					r.Observe(call, v, 0)
				}
			})
		})
	}
	b.Run("distinct refused keys", func(b *testing.B) {
		r := newReplica(engine.Options{}, false)
		call, v := r.decide("banned=u1")
		for i := int64(0); b.Loop(); i++ {
			strconv.AppendInt(v.Outcomes[0].Counter[:0], i, 36)
			r.Observe(call, v, 0)
		}
	})
	b.Run("for scale, the decision of a call in memory", func(b *testing.B) {
		r := newReplica(engine.Options{}, false)
		call, _ := r.decide("user=u1")
		for b.Loop() {
			r.core.Decide(call, time.Now()).Release()
		}
	})
}
