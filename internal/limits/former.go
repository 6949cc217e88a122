package limits

import "slices"

// FormerCounter returns the counter in which release 07d6e28 stored the limit's usage, if that is not the limit's own. That
// release told the limits of a list apart by their order alone, so an enforced limit behind a shadow had the second counter.
func (l *Limit) FormerCounter(domain string, entries []Entry) (counter CounterID, ok bool) {
	if !l.moved {
		return counter, false
	}
	return l.counterAs(l.identityAs(l.Name), domain, entries), true
}

// noteFormerCounters leaves out a former counter that some limit of the domain has as its own.
func noteFormerCounters(all []*Limit) {
	var owned map[CounterID][]*Limit
	for _, l := range all {
		before := func(other *Limit) bool { return other.Index < l.Index && other.CountsLike(l) }
		if l.Shadow || l.Algorithm.Traits().Places || !slices.ContainsFunc(l.Rule.Limits, before) || l.identity != l.identityAs("") {
			continue
		}
		if owned == nil {
			owned = groupByCounters(all)
		}
		l.moved = owned[l.counterAs(l.identityAs(l.Name), "", l.Rule.keys())] == nil
	}
}
