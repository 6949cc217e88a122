package diff

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
)

// Usage is what a limit finds in its counters once the later rules are in force.
type Usage struct {
	Counters Counters `json:"counters,omitempty"` // empty if it has none
	For      string   `json:"for,omitempty"`      // under PartlyAfresh, some of the descriptors that start afresh
	From     string   `json:"from,omitempty"`     // under TakenOver, the earlier limit whose counters they were
}

// Counters says whose usage is in a limit's counters.
type Counters string

// What may become of counters.
const (
	Kept         Counters = "kept"          // its own
	TakenOver    Counters = "taken_over"    // in some or all, another limit's
	PartlyAfresh Counters = "partly_afresh" // nobody's, in those of some descriptors
	Afresh       Counters = "afresh"        // nobody's
)

// StartsAfresh reports whether any of the counters does.
func (u Usage) StartsAfresh() bool { return u.Counters == Afresh || u.Counters == PartlyAfresh }

func (u Usage) String() string {
	switch u.Counters {
	case Kept:
		return "usage is kept"
	case TakenOver:
		return "takes over usage from " + u.From
	case PartlyAfresh:
		return "counters start afresh for " + u.For
	case Afresh:
		return "counters start afresh"
	default:
		return ""
	}
}

// findings are what the descriptors that meet a limit find in its counters.
type findings struct {
	kept  bool
	from  *limits.Limit // whose usage one finds
	fresh string        // a descriptor that finds none
}

func (f findings) sumUp() Usage {
	switch {
	case f.fresh != "" && (f.kept || f.from != nil):
		return Usage{Counters: PartlyAfresh, For: f.fresh}
	case f.fresh != "":
		return Usage{Counters: Afresh}
	case f.from != nil:
		return Usage{Counters: TakenOver, From: short(f.from.Label())}
	case f.kept:
		return Usage{Counters: Kept}
	default:
		return Usage{}
	}
}

// maxMoves bounds the work of following descriptors into other rules than their own, which is quadratic at worst: a
// thousand new tenants each take their descriptors from one rule with a thousand children.
const maxMoves = 500_000

// follower sends descriptors through a domain's earlier and later rules at once, and compares the IDs of the counters
// that they get. One descriptor stands for all that go to the same two rules, since an ID either holds a value as it is
// or leaves it out.
//
// The values tried are all that either side lists, and one that neither does. So only where two tables, or two wildcards
// or regexes, overlap in part can a descriptor change rules unseen. A limit that comes to count with other rules' limits, by count_by, is
// judged by one descriptor too, though those rules may have counted only some of its clients.
type follower struct {
	*comparison
	before, after *limits.Domain
	pairs         pairing

	found   map[*limits.Limit]findings
	owners  map[limits.CounterID]*limits.Limit // the earlier limit of each counter seen
	strange []strangeCounter
}

// strangeCounter is one that a descriptor did not count on before. Other descriptors may have.
type strangeCounter struct {
	limit      *limits.Limit
	id         limits.CounterID
	descriptor string
}

// meeting is the rules that a descriptor goes to. Either is nil if it matches none.
type meeting struct{ before, after *limits.Rule }

// step is one entry of a descriptor.
type step struct {
	meeting
	entry limits.Entry
	shown string // the entries that it stands for
}

// unlisted is a value that no rule lists.
const unlisted = "\x00unlisted"

func (c *comparison) follow(before, after *limits.Domain, pairs pairing) map[*limits.Limit]findings {
	f := follower{
		comparison: c, before: before, after: after, pairs: pairs,
		found: map[*limits.Limit]findings{}, owners: map[limits.CounterID]*limits.Limit{},
	}
	f.descend(nil, before.Rules, after.Rules)
	for _, s := range f.strange {
		found := f.found[s.limit]
		if owner := f.owners[s.id]; owner == nil {
			found.fresh = cmp.Or(found.fresh, s.descriptor)
		} else {
			f.credit(&found, owner, s.limit)
		}
		f.found[s.limit] = found
	}
	return f.found
}

// descend follows each way in which a descriptor that has come along path can go on, to one of these rules on each side.
func (f *follower) descend(path []step, before, after []*limits.Rule) {
	if len(before)+len(after) == 0 {
		return
	}
	var at meeting
	if len(path) > 0 {
		at = path[len(path)-1].meeting
	}
	if slices.ContainsFunc(path, f.changesRules) {
		if f.moves -= len(before) + len(after); f.moves < 0 {
			f.Partial = true
			return
		}
	}
	for _, s := range f.steps(at, before, after) {
		longer := append(slices.Clip(path), s)
		f.count(longer)
		f.descend(longer, childrenOf(s.before), childrenOf(s.after))
	}
}

func (f *follower) changesRules(s step) bool {
	return s.before != nil && s.after != nil && f.pairs.rules[s.after] != s.before
}

func childrenOf(r *limits.Rule) []*limits.Rule {
	if r == nil {
		return nil
	}
	return r.Children
}

// steps returns an entry for each pair of rules that one can go to next.
func (f *follower) steps(at meeting, before, after []*limits.Rule) (steps []step) {
	match := func(entry limits.Entry) (m meeting) {
		if len(before) > 0 {
			m.before = f.before.Next(at.before, entry, table.View{})
		}
		if len(after) > 0 {
			m.after = f.after.Next(at.after, entry, table.View{})
		}
		return m
	}
	seen := map[meeting]bool{{}: true}
	add := func(m meeting, entry limits.Entry, shown func() string) {
		if !seen[m] {
			seen[m], steps = true, append(steps, step{m, entry, shown()})
		}
	}
	opaque := map[string]meeting{} // by selector: the rules whose values cannot be listed, such as regexes and tables
	for i, r := range slices.Concat(before, after) {
		values := listed(r)
		for _, value := range values {
			entry := limits.Entry{Key: r.Key, Value: value}
			add(match(entry), entry, func() string { return limits.FormatEntries([]limits.Entry{{Key: r.Key, Value: r.Shown(value)}}) })
		}
		switch entry := (limits.Entry{Key: r.Key, Value: unlisted}); {
		case r.Bare():
			add(match(entry), entry, r.Selector)
		case len(values) > 0:
		case i < len(before):
			opaque[r.Selector()] = meeting{before: r}
		default:
			opaque[r.Selector()] = meeting{before: opaque[r.Selector()].before, after: r}
		}
	}
	for _, selector := range slices.Sorted(maps.Keys(opaque)) {
		m := opaque[selector]
		rule := cmp.Or(m.after, m.before)
		entry := limits.Entry{Key: rule.Key, Value: unlisted + selector}
		if edited := f.pairs.rules[m.after]; m.before == nil && edited != nil && edited.Parent == at.before {
			add(meeting{edited, m.after}, limits.Entry{Key: rule.Key, Value: entry.Value + " as before"}, rule.Selector)
		}
		rest := match(entry) // Where its values go on a side that lacks it.
		whole := m
		if rule.Group != "" {
			all := opaque[(&limits.Rule{Key: rule.Key, Table: rule.Table}).Selector()]
			whole = meeting{cmp.Or(m.before, all.before), cmp.Or(m.after, all.after)}
		}
		shown := func() string {
			switch {
			case m.before == nil:
				return "what newly matches " + selector
			case m.after == nil:
				return "what no longer matches " + selector
			default:
				return selector
			}
		}
		add(whole.or(rest), entry, shown)
		for _, pattern := range f.overlapping(whole, before, after) {
			add(whole.or(meeting{pattern, pattern}), limits.Entry{Key: rule.Key, Value: entry.Value + pattern.Selector()}, shown)
		}
	}
	return steps
}

// or fills in the sides that m lacks.
func (m meeting) or(other meeting) meeting {
	return meeting{cmp.Or(m.before, other.before), cmp.Or(m.after, other.after)}
}

// overlapping takes a table's rule that only one side has, and returns the other side's wildcards, ranges and regexes
// for its key. A table may hold any value, so each of them may have some of the table's.
func (f *follower) overlapping(m meeting, before, after []*limits.Rule) (patterns []*limits.Rule) {
	rule, others := m.before, after
	if rule == nil {
		rule, others = m.after, before
	}
	if rule.Table == "" || m.before != nil && m.after != nil {
		return nil
	}
	if f.moves -= len(others); f.moves < 0 {
		f.Partial = true
		return nil
	}
	for _, r := range others {
		if r.Key == rule.Key && (hasWildcard(r) || len(r.CIDRs) > 0 || r.Regex != nil) {
			patterns = append(patterns, r)
		}
	}
	return patterns
}

// count compares the counters of the descriptor that ends here.
func (f *follower) count(path []step) {
	entries := make([]limits.Entry, len(path))
	for i, s := range path {
		entries[i] = s.entry
	}
	end, own := path[len(path)-1], map[limits.CounterID]*limits.Limit{}
	for _, old := range countedLimits(end.before) {
		own[old.Counter("", entries)] = old
	}
	maps.Copy(f.owners, own)
	for _, l := range countedLimits(end.after) {
		id := l.Counter("", entries)
		if own[id] == nil {
			f.strange = append(f.strange, strangeCounter{l, id, show(path)})
			continue
		}
		found := f.found[l]
		f.credit(&found, own[id], l)
		f.found[l] = found
	}
}

// credit notes that l finds a counter with owner's usage.
func (f *follower) credit(found *findings, owner, l *limits.Limit) {
	if f.pairs.limits[l] == owner {
		found.kept = true
	} else {
		found.from = cmp.Or(found.from, owner)
	}
}

func countedLimits(r *limits.Rule) []*limits.Limit {
	if r == nil || len(r.Limits) == 1 && r.Limits[0].Unlimited {
		return nil
	}
	return r.Limits
}

func show(path []step) string {
	texts := make([]string, len(path))
	for i, s := range path {
		texts[i] = s.shown
	}
	return short(strings.Join(texts, ","))
}
