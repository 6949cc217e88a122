package notify

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/desc"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/membackend"
	"envoy-rls/internal/store"
)

const shop = `
domain: shop
failure_mode: local
descriptors:
  - {key: user, rate_limit: {name: month, requests_per_unit: 100, unit: month, time_zone: UTC, notify_at: [1, 0.07, 0.8]}}
  - {key: bucket, rate_limit: {name: bucket, algorithm: token_bucket, requests_per_unit: 10, unit: minute, notify_at: [1]}}
  - {key: trial, shadow_mode: true, rate_limit: {name: trial, requests_per_unit: 1, unit: day, notify_at: [1]}}
  - {key: fair, rate_limit: {name: fair, charge: allowed, requests_per_unit: 10, unit: day, notify_at: [0.5]}}
  - {key: plan, table: plans, rate_limit: {name: plan, requests_per_unit: 10, unit: day, notify_at: [0.5]}}
  - {key: billed, table: plans, rate_limit: {name: billed, requests_per_unit: 10, unit: month, time_zone: UTC, notify_at: [1]}}
  - {key: flight, rate_limit: {name: flight, algorithm: concurrency, max: 2, notify_at: [1]}}
  - {key: pool, rate_limit: {name: pool, requests_per_unit: 1000, unit: day, count_by: [], notify_at: [0.5]}}
  - {key: tight, rate_limit: {charge: allowed, requests_per_unit: 1, unit: day}}
`

// shared is the store of all replicas. It can be down, or lose its replies, or decide each counter apart as a Cluster does.
type shared struct {
	*membackend.Backend
	down, late, sharded atomic.Bool
}

func (s *shared) Do(r store.Request, results []store.Result) {
	switch {
	case s.down.Load():
		store.Fail(results, store.ErrDown)
	case s.sharded.Load() && !r.Split && len(r.Ops) > 1:
		store.Fail(results, store.ErrSplit)
	default:
		if s.Backend.Do(r, results); s.late.Load() {
			store.Fail(results, store.ErrLate)
		}
	}
}

// fleet is two replicas and a webhook, on the virtual clock, which starts on 1 January 2000.
type fleet struct {
	t         *testing.T
	store     *shared
	engines   []*engine.Engine
	notifiers []*Notifier
	calls     int
	logs      *observer.ObservedLogs
	stop      func()

	mu      sync.Mutex
	respond func(*http.Request) (status int, err error)
	posts   []Event
	counts  map[string]int
}

func inFleet(t *testing.T, story func(*fleet)) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		f := &fleet{t: t, store: &shared{Backend: membackend.New(100_000, nil)}, logs: logs, counts: map[string]int{}}
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		for range 2 {
			n := New(Options{
				Claims: f.store, Count: f.count, Log: zap.New(core), Viewer: desc.Viewer{Hide: true},
				Webhook: Webhook{URL: "http://hook.invalid/t0ken", Secret: "s3cret\n", Transport: f},
			})
			e := engine.New(engine.Options{Store: f.store, Fallback: membackend.New(100, nil), Observers: []engine.Observer{n}})
			e.SetRules(configtest.Rules(t, "rules.yaml", shop))
			f.engines, f.notifiers = append(f.engines, e), append(f.notifiers, n)
			running.Go(func() { n.Run(ctx) })
		}
		f.stop = func() {
			cancel()
			running.Wait()
		}
		defer f.stop()
		story(f)
		for _, secret := range []string{"s3cret", "t0ken", "acme"} {
			assert.NotContains(t, fmt.Sprint(logs.All()), secret)
		}
	})
}

func (f *fleet) count(result string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.counts[result]++
}

func (f *fleet) counted(result string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.counts[result]
}

func (f *fleet) answer(respond func(*http.Request) (int, error)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.respond = respond
}

func (f *fleet) RoundTrip(r *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(r.Body)
	assert.NoError(f.t, err)
	mac := hmac.New(sha256.New, []byte("s3cret"))
	mac.Write([]byte(r.Header.Get("X-Rls-Timestamp") + "." + string(body)))
	assert.Equal(f.t, "sha256="+hex.EncodeToString(mac.Sum(nil)), r.Header.Get("X-Rls-Signature"))
	var e Event
	assert.NoError(f.t, json.Unmarshal(body, &e))

	f.mu.Lock()
	f.posts = append(f.posts, e)
	respond, status := f.respond, http.StatusNoContent
	f.mu.Unlock()
	if respond != nil {
		if status, err = respond(r); err != nil {
			return nil, err
		}
	}
	return &http.Response{StatusCode: status, Body: http.NoBody, Header: http.Header{"Location": {"http://elsewhere.invalid"}}}, nil
}

// callOf has a descriptor with the value acme for each key. A negative cost is a refund.
func callOf(cost int, keys ...string) *limits.Call {
	call := &limits.Call{Domain: "shop"}
	for _, key := range keys {
		call.Descriptors = append(call.Descriptors, limits.Descriptor{
			Entries: []limits.Entry{{Key: key, Value: "acme"}}, Cost: uint64(max(cost, -cost)), OwnCost: true, Refund: cost < 0,
		})
	}
	return call
}

// spend makes a call on each replica in turn, and lets all that follows from it happen.
func (f *fleet) spend(cost int, keys ...string) {
	f.calls++
	f.engines[f.calls%2].Decide(callOf(cost, keys...), time.Now())
	synctest.Wait()
}

// posted returns the events since it was last called.
func (f *fleet) posted() (events []Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	events, f.posts = f.posts, nil
	return events
}

func (f *fleet) expect(want ...string) {
	f.t.Helper()
	var got []string
	for _, e := range f.posted() {
		got = append(got, fmt.Sprintf("%s %v: %d of %d", e.Limit, e.Share, e.Used, e.Amount))
	}
	assert.ElementsMatch(f.t, want, got)
}

func TestAShareIsAnnouncedInTheCustomersOwnMonth(t *testing.T) {
	inFleet(t, func(f *fleet) {
		turnover := time.Date(2000, 1, 17, 0, 0, 0, 0, time.UTC)
		editor := new(table.Table).Edit()
		editor.Apply(table.Row{Value: "acme", Starts: table.Starts{At: turnover}}.Record())
		for _, e := range f.engines {
			e.SetTables(table.Set{}.With("plans", editor.Table()))
		}
		f.spend(10, "billed")
		time.Sleep(time.Until(turnover))
		f.spend(10, "billed")
		events := f.posted()
		require.Len(t, events, 2)
		assert.Equal(t, []time.Time{turnover, turnover}, []time.Time{events[0].WindowEnd, events[1].WindowStart})
	})
}

func TestEachShareIsAnnouncedOnceInEachWindow(t *testing.T) {
	inFleet(t, func(f *fleet) {
		for range 120 {
			f.spend(1, "user")
			time.Sleep(10 * time.Second)
		}
		f.expect("month 0.07: 7 of 100", "month 0.8: 80 of 100", "month 1: 100 of 100")
		assert.Equal(t, 3, f.logs.FilterField(zap.String("descriptor", "user=(hidden)")).Len())

		time.Sleep(time.Until(time.Date(2000, 2, 1, 0, 0, 0, 0, time.UTC)))
		f.spend(7, "user")
		events := f.posted()
		require.Len(t, events, 1)
		assert.Equal(t, Event{
			ID: events[0].ID, Time: time.Now().UTC(), Domain: "shop", Descriptor: "user=acme", Limit: "month", Share: 0.07, Used: 7, Amount: 100,
			WindowStart: time.Now().UTC(), WindowEnd: time.Date(2000, 3, 1, 0, 0, 0, 0, time.UTC),
		}, events[0])
		f.spend(500, "user")
		f.expect("month 0.8: 507 of 100", "month 1: 507 of 100")
	})
}

func TestUsageThatHoversAtAShareIsAnnouncedOnceUntilAReset(t *testing.T) {
	inFleet(t, func(f *fleet) {
		for range 5 {
			f.spend(10, "user")
			f.spend(-10, "user")
			time.Sleep(time.Hour)
		}
		f.expect("month 0.07: 10 of 100")

		v, err := f.engines[0].Reset(callOf(1, "user"), time.Now())
		require.NoError(t, err)
		f.notifiers[0].Forget(v)
		f.spend(8, "user")
		f.expect("month 0.07: 8 of 100")
	})
}

func TestABucketIsAnnouncedAgainOnlyAfterTimeToFill(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.spend(10, "bucket")
		for range 9 {
			time.Sleep(6 * time.Second)
			f.spend(1, "bucket")
		}
		f.expect("bucket 1: 10 of 10")
		time.Sleep(time.Minute)
		f.spend(10, "bucket")
		f.expect("bucket 1: 10 of 10")
	})
}

func TestAnotherAmountHasSharesOfItsOwn(t *testing.T) {
	inFleet(t, func(f *fleet) {
		override := func(amount uint64) {
			id := limits.IdentifyDescriptor("shop", callOf(1, "fair").Descriptors[0].Entries)
			for _, e := range f.engines {
				e.SetOverrides([]engine.Override{{Descriptor: id, Amount: amount, Until: time.Now().Add(time.Hour)}})
			}
		}
		f.spend(4, "fair")
		override(0)
		f.spend(1, "fair")
		f.expect()
		override(3)
		f.spend(1, "fair")
		f.spend(1, "fair")
		f.expect("fair 0.5: 4 of 3")
		override(100)
		f.spend(45, "fair")
		f.expect()
		f.spend(1, "fair")
		f.expect("fair 0.5: 50 of 100")
	})
}

func TestARowSetsTheAmountThatSharesAreOf(t *testing.T) {
	inFleet(t, func(f *fleet) {
		spendUnder := func(amount uint64, cost int) {
			editor := new(table.Table).Edit()
			editor.Apply(table.Row{Value: "acme"}.WithAmount("plan", amount).Record())
			for _, e := range f.engines {
				e.SetTables(table.Set{}.With("plans", editor.Table()))
			}
			f.spend(cost, "plan")
		}
		spendUnder(100, 49)
		spendUnder(0, 1)
		f.expect()
		spendUnder(100, 1)
		f.expect("plan 0.5: 50 of 100")
		spendUnder(table.Unlimited, limits.MaxAmount)
		f.expect()
	})
}

func TestAnEstimateOrItsSettleCanCross(t *testing.T) {
	inFleet(t, func(f *fleet) {
		send := func(key, phase, id string, cost int) {
			call := callOf(cost, key)
			call.Descriptors[0].Entries = append(call.Descriptors[0].Entries, limits.Entry{Key: phase, Value: id})
			f.calls++
			f.engines[f.calls%2].Decide(call, time.Now())
			synctest.Wait()
		}
		send("user", limits.ReserveKey, "1", 10)
		send("user", limits.SettleKey, "1", 1)
		f.expect("month 0.07: 10 of 100")
		send("user", limits.ReserveKey, "2", 10)
		f.expect()
		send("user", limits.SettleKey, "2", 80)
		events := f.posted()
		require.Len(t, events, 1)
		assert.Equal(t, "user=acme 81", fmt.Sprint(events[0].Descriptor, " ", events[0].Used))

		send("flight", limits.ReserveKey, "1", 1)
		f.expect()
		for _, id := range []string{"2", "3", "4"} {
			send("flight", limits.ReserveKey, id, 1)
			send("flight", limits.SettleKey, id, 1)
		}
		f.expect("flight 1: 2 of 2")
	})
}

func TestAChargeThatIsUndoneOrNeverMadeCrossesNothing(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.spend(5, "fair", "tight")
		f.store.sharded.Store(true)
		f.spend(5, "fair", "tight")
		f.spend(11, "fair")
		f.expect()
		f.spend(3, "fair", "fair")
		f.expect("fair 0.5: 6 of 10")
	})
}

func TestAShadowLimitSaysThatItIsOne(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.spend(1, "trial")
		f.spend(1, "trial")
		events := f.posted()
		require.Len(t, events, 1)
		assert.True(t, events[0].Shadow)
	})
}

func TestAFailureModeAnnouncesNothingAndALostCrossingIsMadeUpFor(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.store.down.Store(true)
		f.spend(9, "fair")
		f.store.down.Store(false)
		f.store.late.Store(true)
		f.spend(6, "fair")
		f.expect()
		f.store.late.Store(false)
		f.spend(1, "fair")
		f.spend(1, "fair")
		f.expect("fair 0.5: 15 of 10") // with what was admitted while the store was down
	})
}

func TestAPostIsRetriedAFewTimesIfThatMayHelp(t *testing.T) {
	hang := func(r *http.Request) (int, error) {
		<-r.Context().Done()
		return 0, r.Context().Err()
	}
	status := func(code int) func(*http.Request) (int, error) {
		return func(*http.Request) (int, error) { return code, nil }
	}
	for name, c := range map[string]struct {
		respond  func(*http.Request) (int, error)
		attempts int
	}{
		"silent": {hang, 4}, "refusing": {func(*http.Request) (int, error) { return 0, errors.New("connection refused") }, 4},
		"503": {status(503), 4}, "429": {status(429), 4}, "400": {status(400), 1}, "a redirect": {status(307), 1},
	} {
		t.Run(name, func(t *testing.T) {
			inFleet(t, func(f *fleet) {
				f.answer(c.respond)
				f.spend(5, "fair")
				time.Sleep(time.Minute)
				events := f.posted()
				require.Len(t, events, c.attempts)
				assert.Equal(t, events[0], events[c.attempts-1])
				assert.Equal(t, []int{c.attempts - 1, 1, 0}, []int{f.counted(retried), f.counted(failed), f.counted(delivered)})
				assert.Equal(t, 1, f.logs.FilterMessageSnippet("Gave up").Len())

				f.spend(7, "user")
				f.answer(nil)
				time.Sleep(time.Minute)
				assert.Equal(t, min(c.attempts-1, 1), f.counted(delivered))
			})
		})
	}
}

func TestASilentWebhookFillsABoundedQueueAndHoldsUpNothing(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.answer(func(r *http.Request) (int, error) {
			<-r.Context().Done()
			return 0, r.Context().Err()
		})
		start, call := time.Now(), callOf(5, "fair")
		for i := range mostQueued + senders + 10 {
			call.Descriptors[0].Entries[0].Value = fmt.Sprint(i)
			if f.engines[0].Decide(call, time.Now()); i%100 == 10 {
				synctest.Wait()
			}
		}
		synctest.Wait()
		assert.Zero(t, time.Since(start))
		assert.Equal(t, 10, f.counted(dropped))
		assert.Equal(t, 1, f.logs.FilterMessageSnippet("not keeping up").Len())

		f.stop()
		assert.Equal(t, stopTimeout, time.Since(start))
		assert.Equal(t, mostQueued+senders, f.counted(failed))
	})
}

func TestAMembersOwnPartOfAPoolIsNotAnnounced(t *testing.T) {
	inFleet(t, func(f *fleet) {
		for _, member := range []string{"a", "b"} {
			call := callOf(5, "pool")
			call.Descriptors[0].Entries[0].Value = member
			id := limits.IdentifyDescriptor("shop", call.Descriptors[0].Entries)
			f.engines[0].SetOverrides([]engine.Override{{Descriptor: id, Amount: 10, Until: time.Now().Add(time.Hour)}})
			f.engines[0].Decide(call, time.Now())
			synctest.Wait()
			f.expect()
		}
	})
}

func TestUsageThatEnvoyReportsIsAnnouncedLikeAnyOther(t *testing.T) {
	inFleet(t, func(f *fleet) {
		report := func(cost float64, key string) {
			bucket := f.engines[0].MatchBucket("shop", []limits.Entry{{Key: key, Value: "acme"}}, time.Now())
			f.engines[0].Charge([]engine.Charge{{Bucket: &bucket, Meter: &bucket.Meters[0], Cost: cost}}, time.Now())
			synctest.Wait()
		}
		report(10, "user")
		f.expect("month 0.07: 10 of 100")
		f.spend(70, "user")
		f.expect("month 0.8: 80 of 100")
		report(25, "user")
		report(25, "user")
		report(10, "bucket")
		f.expect("month 1: 105 of 100", "bucket 1: 10 of 10")
	})
}
