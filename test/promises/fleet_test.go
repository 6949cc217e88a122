package promises

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/test/stores"
)

// store makes the counters of a test's fleets.
type store struct{ new stores.New }

// onEveryStore runs test once for each kind of store.
func onEveryStore(t *testing.T, test func(*testing.T, *store)) {
	stores.Each(t, func(t *testing.T, newStore stores.New) { test(t, &store{newStore}) })
}

// fleet is the service under test: replicas on one store that take calls in turn, each at the instant that it is given.
type fleet struct {
	t        *testing.T
	domain   string
	replicas []*engine.Engine
	turn     int
	network  *network
	rules    *limits.RuleSet
}

func (s *store) newFleet(t *testing.T, replicas int) *fleet {
	f := &fleet{t: t, domain: "d", network: &network{counters: s.new()}, rules: limits.NewRuleSet()}
	for range replicas {
		f.replicas = append(f.replicas, f.newReplica())
	}
	return f
}

// setRules takes a rule file that lacks only its domain.
func (f *fleet) setRules(text string) {
	f.rules = configtest.Rules(f.t, "rules.yaml", "domain: "+f.domain+"\n"+text)
	for _, r := range f.replicas {
		r.SetRules(f.rules)
	}
}

// setOverrides replaces all overrides. They come in the order in which they were set, at most one for each descriptor
// and limit name.
func (f *fleet) setOverrides(overrides []override) {
	var all []engine.Override
	for i, o := range overrides {
		all = append(all, engine.Override{
			Descriptor: limits.IdentifyDescriptor(f.domain, entries(o.who)), Domain: f.domain, Entries: entries(o.who), Sequence: uint64(i),
			Limit: o.limit, Amount: o.amount, Unlimited: o.unlimited, Until: o.until,
		})
	}
	for _, r := range f.replicas {
		r.SetOverrides(all)
	}
}

// call does not wait for a leaky bucket's slot.
func (f *fleet) call(now time.Time, c call) answer {
	request := &limits.Call{Domain: f.domain, Cost: c.cost}
	for _, i := range c.items {
		d := limits.Descriptor{Entries: entries(i.who), Cost: i.cost, OwnCost: i.own, Refund: c.refund}
		if i.half == byReceipt {
			d.Phase = limits.Reserve
		} else if i.half != "" {
			d.Entries = append(d.Entries, limits.Entry{Key: i.half, Value: i.id})
		}
		request.Descriptors = append(request.Descriptors, d)
	}
	f.turn++
	v := f.replicas[f.turn%len(f.replicas)].Decide(request, now)
	require.True(f.t, v.Reason != engine.BackendFailure || f.network.faulty)

	a := answer{passed: v.Code == engine.Allowed, retryAfter: v.RetryAfter, receipt: v.Receipt().String()}
	if !a.passed {
		a.limit = v.Cause.Limit.Label()
	}
	for _, s := range v.Statuses {
		shown := status{refused: s.Refused}
		if s.Shown != nil && !s.Shown.Limit.Shadow {
			shown.limited, shown.remaining = true, s.Shown.Remaining()
		}
		a.statuses = append(a.statuses, shown)
	}
	return a
}

// settle hands a receipt to the next replica.
func (f *fleet) settle(now time.Time, text string, cost uint64) {
	receipt, err := engine.ParseReceipt(text)
	require.NoError(f.t, err)
	f.turn++
	f.replicas[f.turn%len(f.replicas)].Settle(f.domain, receipt, slices.Repeat([]uint64{cost}, len(receipt)), now)
}

// inspect returns the balance of each of a descriptor's limits, by name.
func (f *fleet) inspect(now time.Time, who descriptor) map[string]balance {
	v, err := f.replicas[0].Inspect(&limits.Call{Domain: f.domain, Descriptors: []limits.Descriptor{{Entries: entries(who)}}}, now)
	require.NoError(f.t, err)
	balances := map[string]balance{}
	for _, c := range v.Outcomes {
		balances[c.Limit.Name] = balance{left: int64(c.Left), capacity: int64(c.Capacity)}
	}
	return balances
}

func entries(who descriptor) []limits.Entry {
	return []limits.Entry{{Key: "plan", Value: who.plan}, {Key: "user", Value: who.user}}
}
