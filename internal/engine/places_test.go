package engine_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/membackend"
	"envoy-rls/internal/store"
)

const placeRules = `
descriptors:
  - {key: cap, rate_limit: {algorithm: concurrency, max: 1}}
  - {key: queue, rate_limit: {algorithm: concurrency, max: 1, max_wait: 5s}}
  - {key: strict, rate_limit: {algorithm: concurrency, max: 1, cooldown: 1h}}
  - {key: always, rate_limit: {requests_per_unit: 100, unit: year}}
  - {key: tokens, rate_limit: {requests_per_unit: 100, unit: year, algorithm: token_bucket}}
`

// waiting is an engine whose reserves wait, on a test's virtual clock.
type waiting struct {
	*rig
	timeout time.Duration
	caller  limits.Caller
}

func inVirtualTime(t *testing.T, maxHeld int, test func(*testing.T, *waiting)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, Engine: engine.New(engine.Options{Store: membackend.New(1000, nil), AwaitPlaces: true, MaxHeld: maxHeld})}
		r.SetRules(configtest.Rules(t, "rules.yaml", "domain: d"+placeRules))
		test(t, &waiting{rig: r})
	})
}

func (w *waiting) ask(descriptors ...string) (*engine.Verdict, time.Duration) {
	call, start := w.call(descriptors...), time.Now()
	call.Timeout, call.Caller = w.timeout, w.caller
	return w.Decide(call, start), time.Since(start)
}

func (w *waiting) left(descriptor string) float64 {
	v, err := w.Inspect(w.call(descriptor), time.Now())
	require.NoError(w.t, err)
	return v.Outcomes[0].Left
}

func TestAReserveThatOvertakesASettleWaitsForIt(t *testing.T) {
	for _, key := range []string{"cap", "strict"} {
		inVirtualTime(t, 0, func(t *testing.T, w *waiting) {
			w.ask(key + "=a,rls.reserve=1")
			time.AfterFunc(3*time.Millisecond, func() { w.ask(key + "=a,rls.settle=1") })
			v, took := w.ask(key+"=a,rls.reserve=2", "always=a", "tokens=a,rls.reserve=2")
			assert.Equal(t, engine.Allowed, v.Code)
			assert.Less(t, took, 8*time.Millisecond)
			assert.Equal(t, []float64{99, 99}, []float64{w.left("always=a"), w.left("tokens=a")}, "each is charged once")

			w.ask(key + "=a,rls.settle=2")
			assert.EqualValues(t, 1, w.left(key+"=a"), "its settle is not taken for that of the first try")
		})
	}
}

func TestAWaitEndsInTimeForTheCaller(t *testing.T) {
	for _, c := range []struct {
		key           string
		timeout, want time.Duration
	}{
		{"cap", 0, 50 * time.Millisecond}, {"cap", 20 * time.Millisecond, 10 * time.Millisecond},
		{"queue", time.Minute, 5 * time.Second}, {"queue", time.Second, 700 * time.Millisecond},
	} {
		inVirtualTime(t, 0, func(t *testing.T, w *waiting) {
			w.timeout = c.timeout
			w.ask(c.key + "=a,rls.reserve=x")
			v, took := w.ask(c.key + "=a,rls.reserve=x")
			assert.Equal(t, engine.OverLimit, v.Reason)
			assert.Equal(t, c.want, took)
			w.ask(c.key + "=a,rls.settle=x")
			assert.Zero(t, w.left(c.key+"=a"), "that was the settle of the refusal")
		})
	}
}

func TestOnlyARefusalAfterTheWaitIsAnOffence(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, w *waiting) {
		w.ask("strict=a,rls.reserve=1")
		v, _ := w.ask("strict=a,rls.reserve=2")
		assert.Equal(t, time.Hour, v.RetryAfter)
		_, took := w.ask("strict=a,rls.reserve=3")
		assert.Zero(t, took)
	})
}

func TestNoCallWaitsThatAnotherLimitRefusesOrWhoseCallerHasLeft(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, w *waiting) {
		w.ask("queue=a,rls.reserve=1")
		for range 100 {
			w.ask("tokens=a")
		}
		_, took := w.ask("queue=a,rls.reserve=2", "tokens=a")
		assert.Zero(t, took)

		ctx, leave := context.WithTimeout(t.Context(), time.Second)
		defer leave()
		w.caller = ctx
		_, took = w.ask("queue=a,rls.reserve=3")
		assert.Equal(t, time.Second, took)
	})
}

func TestThoseWhoQueueCountTowardMaxHeld(t *testing.T) {
	inVirtualTime(t, 4, func(t *testing.T, w *waiting) {
		w.ask("queue=a,rls.reserve=first")
		for n := range 4 {
			go w.ask(fmt.Sprint("queue=a,rls.reserve=", n))
		}
		synctest.Wait()
		v, took := w.ask("queue=a,rls.reserve=last")
		assert.Equal(t, engine.TooManyHeld, v.Reason)
		assert.Zero(t, took)
		time.Sleep(time.Minute)
	})
}

func TestACapThatWasRefusingGoesOnWhileTheStoreIsLate(t *testing.T) {
	for replicas, freed := range map[int]int{1: 1, 2: 0} {
		r := newRig(t, reservingRules)
		r.replicas = replicas
		require.Equal(t, 2, r.allowed(3, "places=a,rls.reserve=early"))
		r.ask("places=b,rls.reserve=1")
		r.faults["places"] = store.ErrLate
		for n := range 5 {
			v := r.ask(fmt.Sprint("places=a,rls.reserve=", n))
			assert.Equal(t, time.Second, v.RetryAfter)
			r.ask(fmt.Sprint("places=a,rls.settle=", n))
		}
		r.ask("places=a,rls.settle=early") // With two replicas it could be that of a request which the other has refused.
		assert.Equal(t, freed, r.allowed(5, "places=a,rls.reserve=more"))
		assert.Equal(t, 5, r.allowed(5, "places=b,rls.reserve=more"), "it was not refusing")

		r.faults["places"] = store.ErrDown
		assert.Equal(t, 5, r.allowed(5, "places=a,rls.reserve=more"))
	}
}

func TestAReportBesideAReserveThatWaitsIsChargedOnce(t *testing.T) {
	inVirtualTime(t, 0, func(t *testing.T, w *waiting) {
		w.load(placeRules + "  - {key: pool, rate_limit: {requests_per_unit: 100, unit: year, algorithm: token_bucket, count_by: []}}")
		w.now = time.Now()
		w.override("pool=a", engine.Override{Amount: 50})
		w.ask("cap=a,rls.reserve=1")
		time.AfterFunc(3*time.Millisecond, func() { w.ask("cap=a,rls.settle=1") })
		require.Equal(t, engine.Allowed, w.own(10, "cap=a,rls.reserve=2", "pool=a").Code)
		assert.EqualValues(t, 90, w.left("pool=b"))
	})
}
