package limits

import (
	"slices"

	"envoy-rls/internal/limits/table"
)

// PickedBy returns the limits whose counters can be found from entries with these keys alone: their rules have each of the keys,
// and any other entry plays no part in picking the counter. A limit with one counter for everybody is not among them. d may be nil.
func (d *Domain) PickedBy(given []Entry) (picked []*Limit) {
	if d == nil {
		return nil
	}
	for rule := range d.AllRules() {
		for _, l := range rule.Limits {
			if entries, _ := l.place(given); entries != nil && !l.Unlimited {
				picked = append(picked, l)
			}
		}
	}
	return picked
}

// place puts given entries where the limit's rule has them, and leaves the other values empty. open says which those are. It
// returns nil if the given ones do not pick the counter.
func (l *Limit) place(given []Entry) (entries []Entry, open []bool) {
	if l.Listed() {
		for _, key := range l.CountBy {
			entries = append(entries, Entry{Key: key})
		}
	} else {
		for _, r := range l.Rule.Chain() {
			entries = append(entries, Entry{Key: r.Key})
		}
	}
	open = slices.Repeat([]bool{true}, len(entries))
	for _, e := range given {
		at := 0
		for at < len(entries) && (!open[at] || entries[at].Key != e.Key) {
			at++
		}
		if at == len(entries) {
			return nil, nil
		}
		entries[at], open[at] = e, false
	}
	byValue := func(c counted) bool { return c.pattern == "" }
	lacking := func(c counted) bool { return byValue(c) && open[c.entry] }
	picks := slices.ContainsFunc(l.counted, byValue) && !slices.ContainsFunc(l.counted, lacking)
	if l.Listed() {
		picks = !slices.Contains(open, true)
	}
	if !picks {
		return nil, nil
	}
	return entries, open
}

// Reach returns a descriptor that has only one of the limits of [Domain.PickedBy], on the counter that the entries pick.
//
// It is sure if the limit applies to descriptors that have these entries and more. Otherwise the limit applies to these entries
// alone, which matching finds, or the counter is at most one that they used earlier, as under a row that has since been removed.
func (d *Domain) Reach(l *Limit, given []Entry, tables table.View) (_ Descriptor, sure bool) {
	entries, open := l.place(given)
	sure = slices.Contains(open, true)
	for i, r := range l.Rule.Chain() {
		sure = sure && (open[i] || d.Next(r.Parent, entries[i], tables) == r)
	}
	if sure {
		l = l.Rule.LimitsFor(entries, tables)[slices.Index(l.Rule.Limits, l)]
	}
	return Descriptor{Entries: entries, Match: &Match{Rule: l.Rule, Limits: []*Limit{l}}}, sure
}
