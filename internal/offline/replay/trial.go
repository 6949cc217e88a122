package replay

import (
	"slices"
	"time"

	"envoy-rls/internal/config"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/membackend"
	"envoy-rls/internal/offline/ending"
)

// trial is one set of rules with counters of its own. It stands for the service, and for the part of Envoy that settles.
type trial struct {
	engine  *engine.Engine
	settles queue[*limits.Call]   // by the end of their requests
	endings queue[*ending.Ending] // likewise, under a list
}

func newTrial(rules config.Result) *trial {
	e := engine.New(engine.Options{Store: membackend.New(membackend.Unbounded, nil)})
	e.SetRules(rules.Rules)
	e.SetTables(rules.Tables)
	return &trial{engine: e}
}

// decide settles what has ended by the time of a request, and then answers it.
func (t *trial) decide(q *request) *engine.Verdict {
	now := q.at.UnixMicro()
	for call, at, ok := t.settles.pop(now); ok; call, at, ok = t.settles.pop(now) {
		t.engine.Decide(call, time.UnixMicro(at)).Release()
	}
	for end, at, ok := t.endings.pop(now); ok; end, at, ok = t.endings.pop(now) {
		end.Settle(t.engine, time.UnixMicro(at))
	}
	q.call.GroupByBackend()
	v := t.engine.Decide(&q.call, q.at)
	if q.response != nil {
		if end := ending.Of(v, q.response); end != nil {
			t.endings.push(now+q.duration.Microseconds(), end)
		}
	}
	if !q.reserves {
		return v
	}
	if v.Code == engine.Refused { // It ends at once and uses nothing, whatever became of it in the log.
		t.settles.push(now, settleOf(v.Domain, &request{call: q.call}))
	} else {
		t.settles.push(now+q.duration.Microseconds(), settleOf(v.Domain, q))
	}
	return v
}

// settleOf returns the call that Envoy makes when a request ends.
func settleOf(domain *limits.Domain, q *request) *limits.Call {
	call := &limits.Call{Domain: q.call.Domain}
	for _, d := range q.call.Descriptors {
		if mayReserve(d) && domain.PhaseOf(limits.ReserveKey) == limits.Reserve {
			d.Entries, d.Cost, d.OwnCost = slices.Clone(d.Entries), q.settleCost, q.hasSettle
			d.Entries[len(d.Entries)-1].Key = limits.SettleKey
			call.Descriptors = append(call.Descriptors, d)
		}
	}
	return call
}
