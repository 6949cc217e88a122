package policy

import (
	"cmp"
	"slices"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
)

func byKey(a, b limits.Entry) int { return cmp.Compare(a.Key, b.Key) }

// Client implements [limits.List]. An address also has the anonymous budget of each limit that is per something else.
// Where the rest of a request would decide between the amounts of a name, there is a limit for each.
func (l *List) Client(given []limits.Entry, tables table.View) (named []limits.Entry, match limits.Match) {
	r := l.read(given, true, tables)
	defer r.release()
	named = r.named(given)
	anonymous := len(named) == 1 && named[0].Key == addressName
	values := slices.Clone(r.values)
	var possible []*Item // the earlier items of the name that the client's requests may match
	for _, item := range l.Items {
		if anonymous {
			copy(r.values, values)
			r.lack(item.per)
		}
		if len(possible) > 0 && possible[0].contest != item.contest {
			possible = possible[:0]
		}
		if r.matches(item)[normal] == no || slices.ContainsFunc(possible, func(earlier *Item) bool { return r.displaces(earlier, item) }) {
			continue
		}
		possible = append(possible, item)
		p := r.pickOf(item, normal, false)
		same := func(other *limits.Limit) bool {
			return other.CountsLike(p.limit) && other.Capacity() == p.limit.Capacity()
		}
		if p.counts() && slices.Equal(r.entriesOf(&p), named) && !slices.ContainsFunc(match.Limits, same) {
			match.Rule, match.Limits = item.Rule, append(match.Limits, p.limit)
			match.Unread = match.Unread || slices.ContainsFunc(item.When, r.awaitsTable)
		}
	}
	return named, match
}

// displaces reports whether each of the client's requests that matches the later item also matches the earlier.
func (r *request) displaces(earlier, later *Item) bool {
	holds := func(c *Condition) bool { return r.meets(c)[normal] == yes || slices.ContainsFunc(later.When, c.covers) }
	excludes := len(earlier.Unless) > 0 && r.meetsAll(earlier.Unless)[normal] != no
	return all(earlier.When, holds) && (!excludes || earlier.spares(later))
}

// named returns the entries as the descriptor of a request would have them.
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

func (r *request) awaitsTable(c *Condition) bool {
	return c.Table != "" && r.unread(c.Table) && r.values[c.attribute.slot].text != ""
}
