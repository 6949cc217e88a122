package replay

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/offline/explain"
)

// tallies count the outcomes of each limit.
type tallies struct {
	rules   *limits.RuleSet
	byLimit []*tally // by [limits.Limit.Index] plus 1, so that descriptor limits share the first; nil until a call meets it
	demand  demand
}

// tally is the outcomes of one limit.
type tally struct {
	domain               string
	calls, refused, held callCount
	reserved             bool // some descriptor has

	peaks    roster[peak]
	refusals roster[Client]
	when     timeline
}

// callCount counts a call once, however many of its descriptors meet the limit.
type callCount struct{ n, last int64 }

func (c *callCount) add(call int64) (isNew bool) {
	if isNew = c.last != call; isNew {
		c.n, c.last = c.n+1, call
	}
	return isNew
}

// peak is the most that one client has asked for in a period.
type peak float64

func (p peak) weight() float64   { return float64(p) }
func (c Client) weight() float64 { return float64(c.Refused) }

func newTallies(rules *limits.RuleSet) *tallies {
	return &tallies{rules: rules, byLimit: make([]*tally, 1+len(rules.Limits)), demand: demand{asked: map[clientID]asked{}}}
}

// count takes the verdict of the call with that number, from 1.
func (ts *tallies) count(call int64, q *request, v *engine.Verdict) {
	for i := range v.Outcomes {
		o := &v.Outcomes[i]
		t := ts.byLimit[o.Limit.Index+1]
		if t == nil {
			t = &tally{domain: v.Domain.Name}
			ts.byLimit[o.Limit.Index+1] = t
		}
		t.calls.add(call)
		t.reserved = t.reserved || o.Reserves
		if asked, isNews := ts.demand.add(q, v, o); isNews {
			id := idOf(o.Counter)
			t.peaks.put(id, max(t.peaks.records[id], peak(asked)))
		}
		if o.Effect == engine.Admitted && o.Hold > 0 {
			t.held.add(call)
		}
		if !isRefusal(o) {
			continue
		}
		if t.refused.add(call) {
			t.when.add(q.at)
		}
		if !slices.ContainsFunc(v.Outcomes[:i], func(earlier engine.Outcome) bool { return isSameRefusal(&earlier, o) }) {
			t.countRefusal(q, v, o)
		}
	}
}

func isRefusal(o *engine.Outcome) bool {
	return o.Effect == engine.Denied || o.Effect == engine.WouldDeny
}

func isSameRefusal(a, b *engine.Outcome) bool {
	return isRefusal(a) && a.Counter == b.Counter && a.Limit.Index == b.Limit.Index
}

func (t *tally) countRefusal(q *request, v *engine.Verdict, o *engine.Outcome) {
	id := idOf(o.Counter)
	c, known := t.refusals.records[id]
	if !known {
		c = Client{Client: clientOf(v, o), First: q.at}
	}
	c.Refused, c.Last = c.Refused+1, q.at
	t.refusals.put(id, c)
}

// maxName is how many characters of a client's name are kept.
const maxName = 200

// clientOf names whoever has an outcome's counter, by the entries that pick it.
func clientOf(v *engine.Verdict, o *engine.Outcome) string {
	d := v.Call().Descriptors[o.Descriptor]
	var name string
	if o.Limit.Rule == nil {
		name = limits.FormatEntries(d.Entries)
	} else {
		name = cmp.Or(strings.Join(explain.CountedBy(o.Limit, d.Entries), ","), "(all)")
	}
	if len(name) > maxName {
		return strings.ToValidUTF8(name[:maxName], "") + "..."
	}
	return name
}

// report returns the limits that calls met, and the number of the others.
func (ts *tallies) report(rows int) (met []Limit, idle int) {
	met = []Limit{}
	if t := ts.byLimit[0]; t != nil {
		met = append(met, t.report(Limit{Name: "descriptor limits"}, rows))
	}
	for _, l := range ts.rules.Limits {
		if t := ts.byLimit[l.Index+1]; t != nil {
			met = append(met, t.report(Limit{
				Domain: t.domain, Name: l.Label(), Source: l.Source.String(), Rate: l.Rate.String(), Algorithm: l.Algorithm.String(), Shadow: l.Shadow,
			}, rows))
		} else if !l.Unlimited {
			idle++
		}
	}
	slices.SortStableFunc(met, func(a, b Limit) int { return cmp.Compare(b.Refused, a.Refused) })
	return met, idle
}

func (t *tally) report(l Limit, rows int) Limit {
	l.Calls, l.Refused, l.Held, l.When = t.calls.n, t.refused.n, t.held.n, t.when.report()
	l.Clients, l.RefusedClients = t.peaks.count(every), t.refusals.count(every)
	l.MostRefused = t.refusals.heaviest(rows, every)

	peaks := t.peaks.sample()
	slices.Sort(peaks)
	percentile := func(p int) uint64 { return uint64(peaks[(len(peaks)*p+99)/100-1]) } // by nearest rank
	l.PeakUse = PeakUse{Median: percentile(50), P99: percentile(99), Greatest: uint64(t.peaks.heaviest(1, every)[0])}
	return l
}

func (ts *tallies) notes() (notes []string) {
	for _, l := range ts.rules.Limits {
		if t := ts.byLimit[l.Index+1]; t != nil && l.Algorithm.Traits().Places && !t.reserved {
			notes = append(notes, fmt.Sprintf("%s caps requests in flight, but no descriptor took a place: end it with %s={request_id}",
				l.Label(), limits.ReserveKey))
		}
	}
	return notes
}
