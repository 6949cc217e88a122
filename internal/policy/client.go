package policy

import (
	"cmp"
	"slices"

	"envoy-rls/internal/limits"
)

func byKey(a, b limits.Entry) int { return cmp.Compare(a.Key, b.Key) }

// expandClient adds the limits that are counted per exactly the given entries. An address also has the anonymous budget of
// each limit that is per something else. Where the rest of a request would decide between items of a name, all are added.
func (r *request) expandClient(into *limits.Expansion, given []limits.Entry) {
	named := r.named(given)
	anonymous := len(named) == 1 && named[0].Key == addressName
	values := slices.Clone(r.values)
	decided := -1 // the contest in which an item is sure to match
	for _, item := range r.list.Items {
		copy(r.values, values)
		if anonymous {
			r.lack(item.per)
		}
		t := r.matches(item)[normal]
		if t == no || item.contest == decided {
			continue
		}
		if t == yes {
			decided = item.contest
		}
		p := r.pickOf(item, normal, false)
		p.unread = slices.ContainsFunc(item.When, r.awaitsTable)
		if !item.Exempt() && slices.Equal(r.entriesOf(&p), named) {
			into.Add(limits.Descriptor{Entries: named, Match: p.match()})
		}
	}
}

// named returns the entries as a descriptor that the list makes has them.
func (r *request) named(given []limits.Entry) []limits.Entry {
	named := slices.Clone(given)
	for i, e := range given {
		if a := r.list.byName[e.Key]; a != nil {
			named[i] = r.entry(a)
		}
	}
	slices.SortFunc(named, byKey)
	return named
}

// lack has attributes that were not given be missing.
func (r *request) lack(attributes []*Attribute) {
	for _, a := range attributes {
		if v := &r.values[a.slot]; v.unknown {
			*v = value{}
		}
	}
}

func (r *request) awaitsTable(c *Condition) bool { return c.Table != "" && r.unread(c.Table) }
