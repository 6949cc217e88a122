package reports

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	mathrand "math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"envoy-rls/internal/desc"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/fleet/board/boardtest"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/membackend"
	"envoy-rls/internal/telemetry/top"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var userLimit = LimitKey{Domain: "shop", Rule: "user"}

// replica has one rule, which refuses every user.
type replica struct {
	*Fleet
	link *boardtest.Link
	core *engine.Engine
	stop context.CancelFunc
	logs *observer.ObservedLogs

	observed atomic.Int64 // the count of replicas
}

const assumed = 5 // replicas

// boards are those that replicas share.
type boards struct {
	board.Board
	long, watch board.Board
}

func newBoards() boards { return boards{board.NewMemory(), board.NewMemory(), board.NewMemory()} }

func newReplica(name string, shared boards) *replica {
	r := &replica{link: &boardtest.Link{Board: shared}, core: engine.New(engine.Options{Store: membackend.New(10, nil)})}
	r.core.SetRules(limits.NewRuleSet(&limits.Domain{Name: "shop", Rules: []*limits.Rule{
		{Key: "user", Limits: []*limits.Limit{{Rate: limits.Rate{Unit: limits.Year}, Cost: 1}}},
	}}))
	core, logs := observer.New(zap.InfoLevel)
	r.logs = logs
	r.Fleet = New(Options{
		Logger: zap.New(core),
		Board:  r.link, Top: top.New(desc.Viewer{}), Replica: func() Replica { return Replica{Name: name} },
		Rules: r.core.Rules, LongBoard: shared.long, WatchBoard: shared.watch,
		Census: NewCensus(assumed, func(count int) { r.observed.Store(int64(count)) }, zap.NewNop()),
	})
	return r
}

func start(t *testing.T, name string, shared boards) *replica {
	r := newReplica(name, shared)
	var ctx context.Context
	ctx, r.stop = context.WithCancel(t.Context())
	go r.Run(ctx)
	synctest.Wait()
	return r
}

func (r *replica) refuse(times int, user string) {
	call := &limits.Call{Domain: "shop", Descriptors: []limits.Descriptor{{Entries: []limits.Entry{{Key: "user", Value: user}}}}}
	for range times {
		v := r.core.Decide(call, time.Now())
		r.Observe(call, v, 0)
	}
}

func refused(v *View) []top.Row { return top.Merge(v.Keys.Refused, top.Window, time.Now()) }

func names(v *View) (names []string) {
	for _, m := range v.Members {
		names = append(names, m.Name)
	}
	return names
}

func TestARefusalShowsEverywhereWithinFiveSeconds(t *testing.T) {
	for phase := time.Duration(0); phase < Step; phase += 300 * time.Millisecond {
		synctest.Test(t, func(t *testing.T) {
			shared := newBoards()
			a, b := start(t, "a", shared), start(t, "b", shared)
			time.Sleep(phase)
			a.refuse(3, "u1")
			b.refuse(4, "u1")
			for range 50 { // A watcher keeps the view as stale as it gets.
				b.View(t.Context())
				time.Sleep(100 * time.Millisecond)
			}
			view := b.View(t.Context())
			require.Len(t, refused(view), 1)
			assert.EqualValues(t, 7, refused(view)[0].Count)
			assert.Equal(t, []string{"b", "a"}, names(view))
		})
	}
}

func TestSteadyTrafficChartsAsALevelLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := newBoards()
		a := start(t, "a", shared)
		time.Sleep(700 * time.Millisecond)
		b := start(t, "b", shared)
		for second := range 320 {
			a.refuse(2, "u1")
			b.refuse(3, "u2")
			time.Sleep(time.Second)
			if second > 310 {
				view := a.View(t.Context())
				assert.Equal(t, Counts{Refused: 5 * 4}, view.Traffic.Calls[Steps-1])
				assert.Equal(t, Counts{Refused: 5 * 300}, view.Traffic.Calls.Last(Window), "the oldest step too")
				assert.Equal(t, Counts{Refused: 5 * 60}, view.Traffic.Limits[userLimit].Last(time.Minute))
				assert.EqualValues(t, 3*60, view.Members[1].Refused)
			}
		}
	})
}

func TestTheCountsOfAGoneReplicaStayUntilTheyAreOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := newBoards()
		a, b := start(t, "a", shared), start(t, "b", shared)
		a.refuse(3, "u1")
		time.Sleep(3 * time.Second)
		a.stop()

		time.Sleep(time.Minute)
		view := b.View(t.Context())
		assert.Equal(t, []string{"b"}, names(view))
		assert.Len(t, refused(view), 1)
		assert.Equal(t, Counts{Refused: 3}, view.Traffic.Calls.Last(Window))

		time.Sleep(top.Window)
		view = b.View(t.Context())
		assert.Empty(t, refused(view))
		assert.Empty(t, view.Traffic.Limits)
	})
}

func TestWithoutTheBoardAReplicaShowsItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := newBoards()
		a, b := start(t, "a", shared), start(t, "b", shared)
		b.link.Cut.Store(true)
		a.refuse(3, "u1")
		b.refuse(4, "u1")
		time.Sleep(5 * time.Second)
		view := b.View(t.Context())
		require.Error(t, view.Err)
		assert.EqualValues(t, 4, refused(view)[0].Count)

		b.link.Cut.Store(false)
		time.Sleep(5 * time.Second)
		assert.EqualValues(t, 7, refused(a.View(t.Context()))[0].Count, "nothing from the outage is lost")
	})
}

func TestAReportIsBoundedAndKeepsTheBusiest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := newBoards()
		require.NoError(t, shared.Post(t.Context(), board.Note{Name: "junk", Body: []byte("x"), TTL: time.Hour}))
		a, b := start(t, "a", shared), start(t, "b", shared)
		a.refuse(2, "noisy")
		for range 300 {
			var long strings.Builder
			for range 100 {
				long.WriteString(rand.Text())
			}
			a.refuse(1, long.String())
		}
		time.Sleep(3 * time.Second)

		notes, err := shared.Read(t.Context())
		require.NoError(t, err)
		for _, note := range notes {
			assert.LessOrEqual(t, len(note.Body), maxReport)
		}
		view := b.View(t.Context())
		assert.Equal(t, "user=noisy", refused(view)[0].Descriptor)
		assert.True(t, refused(view)[1].Cut)
	})
}

func TestLoadsKeepTheRulesInForceBesideTheLastError(t *testing.T) {
	var loads Loads
	loads.Record(limits.NewRuleSet(&limits.Domain{Name: "shop"}), nil)
	loads.Record(nil, errors.New(strings.Repeat("€", maxError)))
	assert.Equal(t, 1, loads.Rules().Domains)
	assert.Equal(t, strings.Repeat("€", maxError/3)+"...", loads.Rules().Error)

	loads.Record(limits.NewRuleSet(), nil)
	assert.Empty(t, loads.Rules().Error)
}

// BenchmarkReport is the work that a replica does every two seconds under a flood of refusals of distinct keys.
func BenchmarkReport(b *testing.B) {
	r := newReplica("a", newBoards())
	for range 10_000 {
		r.refuse(1, rand.Text())
	}
	e := newEncoder()
	for b.Loop() {
		body, err := e.encode(r.report())
		require.NoError(b, err)
		b.ReportMetric(float64(len(body)), "bytes/report")
	}
}

func TestAFullBoardAndUnreadableReportsAreLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := newBoards()
		for i := range board.MaxNotes {
			require.NoError(t, shared.Post(t.Context(), board.Note{Name: strconv.Itoa(i), Body: []byte("junk"), TTL: 31 * time.Second}))
		}
		a := start(t, "a", shared)
		for range 6 {
			time.Sleep(10 * time.Second)
			a.View(t.Context())
		}
		var lines []string
		for _, line := range a.logs.All() {
			start, _, _ := strings.Cut(line.Message, ",")
			lines = append(lines, start)
		}
		assert.Equal(t, []string{
			"Cannot post this replica's report", "Cannot understand a replica's report",
			"Reports are posted again", "All reports are understood again",
		}, lines)
		assert.Equal(t, 1, a.logs.FilterField(zap.Error(board.ErrFull)).Len())
	})
}

func TestTheKeysOfAnHourAgoOutlastTheirReplicaAndAFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := newBoards()
		a, b := start(t, "a", shared), start(t, "b", shared)
		a.refuse(300, "noisy")
		b.refuse(200, "noisy")
		time.Sleep(longEvery + time.Second)
		a.stop()
		b.stop()
		time.Sleep(50 * time.Minute)
		for i := range 10_000 {
			b.refuse(1, strconv.Itoa(i))
		}
		since := func(d time.Duration) uint64 {
			keys, err := b.LongKeys(t.Context())
			require.NoError(t, err)
			return top.Merge(keys.Refused, top.Span(d), time.Now())[0].Count
		}
		assert.EqualValues(t, 500, since(time.Hour))
		assert.EqualValues(t, 1, since(45*time.Minute))
		time.Sleep(12 * time.Minute)
		assert.EqualValues(t, 1, since(time.Hour))
	})
}

func TestALimitsCountIsRightOrKnownNotToBe(t *testing.T) {
	for _, c := range []struct {
		rules    int
		allExact bool
	}{{2000, true}, {MaxLimits + 100, false}} {
		synctest.Test(t, func(t *testing.T) {
			shared := newBoards()
			a, b := start(t, "a", shared), start(t, "b", shared)
			for _, r := range []*replica{a, b} {
				var rules []*limits.Rule
				for i := range c.rules {
					rules = append(rules, &limits.Rule{
						Key: "user", Values: []string{strconv.Itoa(i)}, Limits: []*limits.Limit{{Rate: limits.Rate{Unit: limits.Year}, Cost: 1}},
					})
				}
				r.core.SetRules(limits.NewRuleSet(&limits.Domain{Name: "shop", Rules: rules}))
				r.refuse(9, "7")
				for i := range c.rules - 1 {
					r.refuse(1, strconv.Itoa(i))
				}
			}
			time.Sleep(Step + reportEvery)

			view, exact := a.View(t.Context()), 0
			for i := range c.rules {
				if key := (LimitKey{Domain: "shop", Rule: "user=" + strconv.Itoa(i)}); view.Exact(key) {
					want := cmp.Or(map[int]uint64{7: 20}[i], 2*uint64(min(c.rules-1-i, 1)))
					require.Equal(t, Counts{Refused: want}, cmp.Or(view.Traffic.Limits[key], new(Series)).Last(Window), i)
					exact++
				}
			}
			assert.Equal(t, c.allExact, exact == c.rules, "%d of %d are exact", exact, c.rules)
			assert.True(t, view.Exact(LimitKey{Domain: "shop", Rule: "user=7"}), "the busiest")
		})
	}
}

func TestAWatchedLimitIsExactAmongThousandsOfBusyOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := newBoards()
		a, b := start(t, "a", shared), start(t, "b", shared)
		var rules []*limits.Rule
		for i := range 2001 {
			rules = append(rules, &limits.Rule{
				Key: "user", Values: []string{strconv.Itoa(i)}, Limits: []*limits.Limit{{Rate: limits.Rate{Unit: limits.Year}, Cost: 1}},
			})
		}
		b.core.SetRules(limits.NewRuleSet(&limits.Domain{Name: "shop", Rules: rules}))
		random := mathrand.New(mathrand.NewPCG(1, 2))
		b.refuse(3, "1999")
		for range 12 {
			for i := range 1999 {
				b.refuse(random.IntN(8), strconv.Itoa(i))
			}
			time.Sleep(Step)
		}
		quiet, unused := LimitKey{Domain: "shop", Rule: "user=1999"}, LimitKey{Domain: "shop", Rule: "user=2000"}
		view := a.View(t.Context())
		require.False(t, view.Exact(quiet) || view.Exact(unused))

		a.Watch(view, []LimitKey{quiet, unused})
		time.Sleep(2*reportEvery + viewLife)
		view = a.View(t.Context())
		require.True(t, view.Exact(quiet) && view.Exact(unused))
		assert.Equal(t, Counts{Refused: 3}, view.Traffic.Limits[quiet].Last(Window))
		assert.Nil(t, view.Traffic.Limits[unused])

		time.Sleep(2*watchLife + reportEvery)
		notes, err := shared.watch.Read(t.Context())
		require.NoError(t, err)
		assert.Empty(t, notes, "once nobody looks")
	})
}

func TestARestartedReplicaIsListedOnceAndANamesakeToo(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	member := func(name string, started, reported int64) Member {
		return Member{Replica: Replica{Name: name, Started: at(started)}, reported: at(reported)}
	}
	v := &View{Members: []Member{member("a", 50, 55), member("a", 1, 48), member("b", 1, 54), member("b", 2, 54)}}
	v.dropRestarted()
	assert.Equal(t, []string{"a", "b", "b"}, names(v))
}

func TestCallsWithoutAVerdictShowEverywhereUntilTheyAreOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := newBoards()
		a, b := start(t, "a", shared), start(t, "b", shared)
		a.Rejected("overloaded")
		a.Rejected("overloaded")
		time.Sleep(Step + reportEvery)
		view := b.View(t.Context())
		assert.EqualValues(t, 2, view.Traffic.Rejected["overloaded"].Last(time.Minute).Total())
		assert.Zero(t, view.Traffic.Calls)

		time.Sleep(Window + time.Minute)
		view = b.View(t.Context())
		assert.Empty(t, view.Traffic.Rejected)
		assert.True(t, view.Called)
	})
}

func TestAReportThatCannotBeAddedUpIsRefused(t *testing.T) {
	body, err := newEncoder().encode(&report{Traffic: newTraffic(0), Top: top.Report{Shadow: []top.Tally{{Last: 1}}}})
	require.NoError(t, err)
	_, err = decode(body)
	assert.ErrorContains(t, err, "no step")
}

func TestReportedRequestsShowAsASteadyRate(t *testing.T) {
	for _, every := range []time.Duration{time.Second, 5 * time.Second, 30 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			r := start(t, "a", newBoards())
			bucket := r.core.MatchBucket("shop", []limits.Entry{{Key: "user", Value: "u1"}}, time.Now())
			outcomes := []engine.Outcome{{Limit: bucket.Meters[0].Limit, Effect: engine.Admitted}}
			rules := r.core.Rules()
			time.Sleep(300 * time.Millisecond)
			for range 2 * time.Minute / every {
				r.recorder.observe(&engine.Verdict{
					Rules: rules, Domain: rules.Domain("shop"), Outcomes: outcomes, Bucket: true, Count: 450 * uint64(every.Seconds()), Span: every,
				})
				time.Sleep(every)
			}
			traffic := r.View(t.Context()).Traffic
			for step := Steps - 25; step < Steps; step++ {
				assert.InDelta(t, 450*Step.Seconds(), traffic.Calls[step][Allowed], 2, "reported every %v", every)
				assert.Equal(t, traffic.Calls[step], traffic.Limits[userLimit][step])
			}
			time.Sleep(2 * Step)
			assert.EqualValues(t, 450*120, r.View(t.Context()).Traffic.Calls.Last(Window).Total())
		})
	}
}
