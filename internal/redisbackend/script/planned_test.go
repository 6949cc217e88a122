package script

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/membackend"
	"envoy-rls/internal/store"
)

type dice struct{ *rand.Rand }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// traffic gives random calls to an engine, and notes what that asks of its store. The store is at times away, at times loses
// a reply, and may be sharded, so the operations of the ledger and of split calls are among those.
type traffic struct {
	dice
	engine   *engine.Engine
	counters *membackend.Backend
	plain    bool // the rules and calls are such as the plain script is for
	sharded  bool
	ids      int // few, so that they are often repeated, or many, so that there are more leases than are kept exactly
	scale    uint64

	away  bool
	asked []*call
}

const keys = 4

func newTraffic(t *testing.T, seed uint64) *traffic {
	tr := &traffic{dice: dice{rand.New(rand.NewPCG(seed, 0))}, counters: membackend.New(1e6, nil), plain: seed%3 == 0}
	tr.sharded, tr.ids, tr.scale = !tr.plain && tr.oneIn(3), pick(tr.dice, 3, 1000), pick[uint64](tr.dice, 1, 1, 97)
	tr.engine = engine.New(engine.Options{Store: tr, Fallback: membackend.New(1e6, nil), StopAtDebt: tr.oneIn(3)})
	var rules []string
	for key := range keys {
		rules = append(rules, tr.rule(key))
	}
	domain := fmt.Sprintf("{domain: d%d, failure_mode: %s, descriptors: [%s]}", seed, pick(tr.dice, "local", "open"), strings.Join(rules, ", "))
	tr.engine.SetRules(configtest.Rules(t, "rules.yaml", domain))
	require.Len(t, tr.engine.Rules().Limits, keys)
	return tr
}

func (tr *traffic) rule(key int) string {
	a := pick(tr.dice, algo.All...)
	if tr.plain {
		a = pick(tr.dice, algo.FixedWindow, algo.TokenBucket, algo.SlidingCounter)
	}
	traits, amount := a.Traits(), pick[uint64](tr.dice, 3, 7, 40, 100)*tr.scale
	limit := fmt.Sprintf("algorithm: %v, requests_per_unit: %d, unit: minute", a, amount)
	sometimes := func(n int, applies bool, keys ...string) {
		if applies && tr.oneIn(n) {
			limit += ", " + pick(tr.dice, keys...)
		}
	}
	if traits.Places {
		limit = fmt.Sprintf("algorithm: %v, max: %d", a, amount)
	}
	sometimes(1, traits.Holds, "max_wait: 20s")
	sometimes(1, !traits.Holds, "lease: 30s", "lease: 10m", "lease: 2h")
	sometimes(2, !traits.NoDebt && (!tr.plain || traits.DeepDebt), "charge: always")
	sometimes(2, traits.Calendar && !tr.plain, "retain: 40s", "retain: 2m")
	sometimes(3, true, "cooldown: 7s", "cooldown: 200s", []string{"cooldown: [7s, 20s, 1m], forget_after: 90s", "cooldown: 20s"}[bit(tr.plain)])
	sometimes(3, true, "count_by: []")
	return fmt.Sprintf("{key: k%d, shadow_mode: %t, quota_mode: %t, rate_limit: {%s}}", key, tr.oneIn(6), !tr.plain && tr.oneIn(4), limit)
}

func (tr *traffic) Do(r store.Request, results []store.Result) {
	r.Ops = tr.billed(r.Ops, r.Now)
	parts := store.ByCounter(r.Ops)
	switch {
	case tr.sharded && !r.Split && len(parts) > 1:
		store.Fail(results, store.ErrSplit)
		return
	case tr.away:
		store.Fail(results, store.ErrDown)
		return
	case !r.Split:
		tr.asked = append(tr.asked, callOf(slices.Clone(r.Ops)...))
		tr.asked[len(tr.asked)-1].others = r.Others
	default:
		for _, positions := range parts {
			var ops []store.Op
			for _, i := range positions {
				ops = append(ops, r.Ops[i])
			}
			tr.asked = append(tr.asked, callOf(ops...))
			tr.asked[len(tr.asked)-1].others = r.Others
		}
	}
	tr.counters.Do(r, results)
	if !tr.plain && tr.oneIn(10) {
		store.Fail(results, &store.UnansweredError{Cause: store.ErrLate})
	}
}

// billed at times moves a window or gives it a group. Rows do that only to windows of months, which a test has no time for.
func (tr *traffic) billed(ops []store.Op, now time.Time) []store.Op {
	ops = slices.Clone(ops)
	for i := range ops {
		if op := &ops[i]; op.Billing != nil && tr.oneIn(3) {
			set := store.Instant(now) - pick(tr.dice, 0, 30e6)
			turnover := set + pick(tr.dice, 10e6, 50e6)
			op.Billing = &algo.Billing{
				Move:     algo.Move{After: set, Before: turnover + op.Period, To: turnover},
				Contract: algo.Contract{Amount: pick(tr.dice, op.Amount, algo.NoLimit), Group: pick(tr.dice, "", "pro", "größer als zwölf Bytes")},
			}
		}
	}
	return ops
}

// batch returns the requests that some calls at one instant lead to.
func (tr *traffic) batch(now time.Time) []*call {
	for tr.asked = nil; len(tr.asked) == 0; {
		tr.away = !tr.plain && tr.oneIn(5)
		for range 1 + tr.IntN(6) {
			tr.act(now)
		}
		if tr.away { // Time passes before what it has counted is delivered.
			break
		}
	}
	return tr.asked
}

func (tr *traffic) act(now time.Time) {
	call := tr.call()
	switch roll := tr.IntN(40); {
	case roll < 2 && !tr.plain:
		_, _ = tr.engine.Inspect(call, now) // The store may be away.
	case roll < 3 && !tr.plain:
		_, _ = tr.engine.Reset(call, now)
	case roll < 5 && !tr.plain:
		tr.engine.Ledger().Deliver(now)
	case roll < 6 && !tr.plain:
		entries := call.Descriptors[0].Entries[:1]
		tr.engine.SetOverrides([]engine.Override{{
			Descriptor: limits.IdentifyDescriptor(call.Domain, entries), Domain: call.Domain, Entries: entries, Amount: 2 * tr.scale, Until: now.Add(time.Minute),
		}})
	default:
		receipt := tr.engine.Decide(call, now).Receipt()
		if tr.oneIn(4) {
			tr.engine.Cancel(receipt, now)
		}
		for range tr.IntN(3) * int(bit(call.Descriptors[0].Phase != 0)) {
			tr.engine.Settle(call.Domain, receipt, slices.Repeat([]uint64{tr.cost()}, len(receipt)), now)
		}
	}
}

func (tr *traffic) cost() uint64 {
	return pick(tr.dice, 0, 1, 1, tr.scale, tr.scale, 2*tr.scale, 3*tr.scale, 20*tr.scale, pick[uint64](tr.dice, 1, 500, 1e15))
}

func (tr *traffic) call() *limits.Call {
	call := &limits.Call{Domain: tr.engine.Rules().Domains[0].Name, Cost: pick(tr.dice, 0, 0, tr.cost())}
	for range 1 + tr.IntN(3) {
		d := limits.Descriptor{Entries: []limits.Entry{{Key: fmt.Sprint("k", tr.IntN(keys)), Value: pick(tr.dice, "a", "a", "b")}}}
		if tr.oneIn(2) {
			d.OwnCost, d.Cost = true, tr.cost()
		}
		switch roll := tr.IntN(12); {
		case tr.plain:
		case roll < 5:
			half := pick(tr.dice, limits.ReserveKey, limits.ReserveKey, limits.SettleKey)
			d.Entries = append(d.Entries, limits.Entry{Key: half, Value: fmt.Sprint(tr.IntN(tr.ids))})
		case roll < 6:
			d.Phase = limits.Reserve
		case roll < 7:
			d.Refund = d.OwnCost
		case roll < 9:
			d.Group = 1
		}
		call.Descriptors = append(call.Descriptors, d)
	}
	return call
}
