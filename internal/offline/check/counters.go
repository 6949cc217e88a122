package check

import (
	"fmt"
	"slices"

	"envoy-rls/internal/limits"
)

// cooldown finds a lockout that one client can start for all.
func (r *report) cooldown(l *limits.Limit, oneClient map[*limits.Rule]bool) {
	if l.Cooldown == 0 {
		return
	}
	for _, rule := range l.Rule.Chain() {
		if l.CountsBy(rule.Key) && !rule.Shared && oneClient[rule] {
			return
		}
	}
	r.Warnf(l.Source, "%s has a cooldown on a counter that clients share, so one of them can lock out all the others; "+
		"count it for each client, or drop the cooldown", l.Label())
}

// listOrder finds enforced limits of one list that are told apart by their order.
func (r *report) listOrder(rule *limits.Rule) {
	for i, l := range rule.Limits {
		first := slices.IndexFunc(rule.Limits[:i], func(other *limits.Limit) bool { return !other.Shadow && other.CountsLike(l) })
		if !l.Shadow && first >= 0 {
			r.Warnf(l.Source, "%s and %s have the same algorithm, period and counted entries, so their order matters: "+
				"if the first is moved or removed, the next takes over its usage and loses its own; "+
				"keep the order, or drop the limit that adds nothing", rule.Limits[first].Label(), l.Label())
		}
	}
}

// sharedCounters finds limits that count together and disagree, or that look as if they count together and do not.
// Those with different names are for [Sharing].
func (r *report) sharedCounters(all []*limits.Limit) {
	firstOnCounter := map[limits.CounterID]*limits.Limit{}
	firstOfName := map[string]*limits.Limit{}
	for _, l := range all {
		if l.Unlimited {
			continue
		}
		counter := typicalCounter(l)
		if first := firstOnCounter[counter]; first == nil {
			firstOnCounter[counter] = l
		} else if l.Name == first.Name && budget(l) != budget(first) && !tiers(l, first) && (l.CountBy != nil || first.CountBy != nil) {
			r.Warnf(l.Source, "%s (%s) shares its counter with %s (%s, %s), so each is used up by the other's calls; "+
				"give them one amount, or count them by different entries", l.Label(), budget(l), first.Label(), budget(first), first.Source)
		}
		if first := firstOnCounter[counter]; l.Retain != first.Retain {
			r.Warnf(l.Source, "%s shares its counter with %s (%s) but not its retain, so a finished window's count may be lost; "+
				"give both the same retain", l.Label(), first.Label(), first.Source)
		}
		if l.Name == "" || l.CountBy == nil {
			continue
		}
		name := fmt.Sprintf("%q %q", l.Name, l.CountBy)
		if first := firstOfName[name]; first == nil {
			firstOfName[name] = l
		} else if l.Algorithm != first.Algorithm || l.Period() != first.Period() || l.Zone.String() != first.Zone.String() {
			r.Warnf(l.Source, "%s has the name and count_by of the limit at %s, but not its counter; "+
				"to share one they need the same algorithm, period and time_zone", l.Name, first.Source)
		}
	}
}

// typicalCounter is the same for limits whose counted entries are selected alike, and whose counters are then the same.
func typicalCounter(l *limits.Limit) limits.CounterID {
	var entries []limits.Entry
	for _, rule := range l.Rule.Chain() {
		entries = append(entries, limits.Entry{Key: rule.Key, Value: rule.Selector()})
	}
	return l.Counter("", entries)
}

func budget(l *limits.Limit) string {
	if l.Algorithm.Traits().Burst && l.Capacity() != l.Amount {
		return fmt.Sprintf("%s, burst %d", l.Rate, l.Capacity())
	}
	return l.Rate.String()
}

// tiers reports whether two limits are alternatives for one descriptor, as plans are. Those share a counter so that
// usage follows a client from one to the other, and their amounts are meant to differ. A counter for all follows no client.
func tiers(a, b *limits.Limit) bool {
	return len(countedRules(a)) > 0 && a.Cost == b.Cost &&
		slices.EqualFunc(a.Rule.Chain(), b.Rule.Chain(), func(x, y *limits.Rule) bool { return x.Key == y.Key })
}
