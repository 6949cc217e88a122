package admin

import (
	"context"
	"math"
	"time"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/policy"
	"envoy-rls/internal/telemetry/top"
)

// Refusal is the last call that a counter refused. It is known for the keys that top lists, for five minutes.
type Refusal struct {
	Ago    int64         `json:"seconds_ago"`
	Reason engine.Reason `json:"reason"`
	Cost   uint64        `json:"cost,omitempty"`
	Other  bool          `json:"of_another,omitempty"` // of another descriptor that shares the counter
}

// nextCall is what is known of a descriptor's next call. Envoy may send any cost, so the best guess is that of the
// call that was refused, which a client is likely to repeat.
type nextCall struct {
	args    string // that name the descriptor, as in a [top.Key]
	list    *policy.List
	refused []top.Tally
}

func (s *server) nextCall(ctx context.Context, call *limits.Call) nextCall {
	return nextCall{
		args: s.viewer().Of(call.Domain, &call.Descriptors[0]).Args, list: policy.Of(s.Engine.Rules().Domain(call.Domain)),
		refused: s.Fleet.View(ctx).Keys.Refused,
	}
}

// lastRefusal returns nil if none is known.
func (n nextCall) lastRefusal(l *limits.Limit, counter limits.CounterID) *Refusal {
	var last top.Tally
	id := top.CounterID(counter)
	for _, t := range n.refused {
		if t.ID == id && t.Last > last.Last {
			last = t
		}
	}
	ago := max(time.Now().Unix()-last.Last, 0)
	if ago > seconds(top.Window) {
		return nil
	}
	return &Refusal{Ago: ago, Reason: last.Reason, Cost: last.Cost, Other: l.Shared() && last.Args != n.args}
}

// cost is an [engine.CostOf].
func (n nextCall) cost(l *limits.Limit, counter limits.CounterID) float64 {
	last := n.lastRefusal(l, counter)
	if last != nil && !last.Other && last.Cost > 0 {
		return float64(last.Cost)
	}
	return min(max(float64(n.declaredCost(l))*float64(l.Cost), 1), algo.MaxCost)
}

// declaredCost is what an item of a list charges or reserves. In a tree it is 1.
func (n nextCall) declaredCost(l *limits.Limit) uint64 {
	if n.list == nil || n.list.ItemOf(l) == nil {
		return 1
	}
	cost := &n.list.ItemOf(l).Charging.Cost
	if cost.Kind == policy.FixedCost {
		return cost.Fixed
	}
	return cost.Reserve(l, policy.Body{})
}

// ampleAmount returns an amount that leaves room for calls of some cost, however deep the counter is in debt. It is 0
// if none is known to: a limit of 0 does not read its counter.
func ampleAmount(o *engine.Outcome, cost float64) uint64 {
	const least = 10
	l := o.Limit
	if l.Amount == 0 || l.Uncapped {
		return 0
	}
	used := o.Capacity - o.Left
	amount := max(2*l.Amount, least)
	if float64(l.WithAmount(amount).Capacity()) < used+cost {
		amount = uint64(min(math.Ceil(2*(used+cost)*float64(l.Amount)/o.Capacity), limits.MaxAmount))
	}
	raised := l.WithAmount(amount)
	if raised.Amount <= l.Amount || float64(raised.Capacity()) < used+cost {
		return 0
	}
	return raised.Amount
}
