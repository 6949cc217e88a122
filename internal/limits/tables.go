package limits

import (
	"slices"

	"envoy-rls/internal/limits/table"
)

// Setter says what gave a limit its amount, where that was not a rule file alone.
type Setter string

// The setters.
const (
	ByTable    Setter = "table"     // a row led to the limit's rule, whose amount applies
	ByRow      Setter = "table_row" // a row has an amount of its own
	ByOverride Setter = "override"
	ByTopUp    Setter = "top_up" // raised what any of those gave
)

// SetBy says what gave the limit its amount, or nothing if a rule file did and no table had a part in it.
func (l *Limit) SetBy() Setter {
	switch {
	case l.Added() > 0:
		return ByTopUp
	case l.overridden:
		return ByOverride
	case l.own().beforeRow != nil:
		return ByRow
	case l.Rule.NearestTable() != "":
		return ByTable
	}
	return ""
}

// Overridden is [Limit.WithAmount] for an operator's amount, which takes the place of a row's.
func (l *Limit) Overridden(amount uint64) *Limit {
	if l.own().beforeRow != nil {
		l = l.own().beforeRow
	}
	changed := l.WithAmount(amount)
	changed.overridden = true
	return changed
}

// BeforeRow returns a limit that has a row's amount with its rule's again, on the same counter. An amount of 0 has no
// counter, and so becomes 1.
func (l *Limit) BeforeRow() *Limit {
	return l.own().beforeRow.WithAmount(max(l.own().beforeRow.Amount, 1))
}

// Blocked reports whether a row or an operator has given the limit an amount of 0.
func (l *Limit) Blocked() bool { return l.Amount == 0 && (l.overridden || l.own().beforeRow != nil) }

// NearestTable names the table of the rule, or else of the nearest above it that has one. The rule may be nil.
func (r *Rule) NearestTable() string {
	for ; r != nil; r = r.Parent {
		if r.Table != "" {
			return r.Table
		}
	}
	return ""
}

// LimitsFor returns the rule's limits, in their order, with the amounts that the rows of entries give them. The entries
// must match the rule. Where two rows have an amount for one limit, the later entry's wins.
func (r *Rule) LimitsFor(entries []Entry, tables table.View) []*Limit {
	list := r.Limits
	for at, entry := r, len(entries)-1; at != nil; at, entry = at.Parent, entry-1 {
		if at.Table == "" {
			continue
		}
		row, _ := tables.Find(at.Table, entries[entry].Value)
		if !row.HasAmounts() {
			continue
		}
		list = slices.Clone(list)
		for i, l := range list {
			if amount, ok := row.Amount(l.Name); ok && !l.Unlimited && !l.overridden && l.own().beforeRow == nil {
				list[i] = l.forRow(amount, entry)
			}
		}
	}
	return list
}

// forRow returns the limit with the amount of the row that one entry has. A counter can have only one size, so where
// count_by pools that entry with other rows', it gets a counter of its own.
func (l *Limit) forRow(amount uint64, entry int) *Limit {
	if !l.CountsEntry(entry) {
		apart := *l
		apart.counted = append(slices.Clip(l.counted), counted{entry: entry})
		apart.identity, apart.moved, apart.peers = l.identityAs("row's "+l.Name), false, nil
		l = &apart
	}
	return l.WithRowAmount(amount)
}

// WithRowAmount returns a copy of the limit with the amount that a table's row gives it, on the same counter.
func (l *Limit) WithRowAmount(amount uint64) *Limit {
	changed := l.WithAmount(amount)
	changed.customer = &customer{beforeRow: l}
	if amount == table.Unlimited {
		changed.Uncapped, changed.Cooldown = true, 0
	}
	return changed
}

// CountsEntry reports whether the descriptor's entry at that position takes part in picking the limit's counter.
func (l *Limit) CountsEntry(entry int) bool {
	return l.Listed() || slices.ContainsFunc(l.counted, func(c counted) bool { return c.entry == entry })
}

// Tables names the tables that rules use, in order.
func (s *RuleSet) Tables() []string {
	var names []string
	for _, d := range s.Domains {
		for r := range Walk(d.Rules) {
			if r.Table != "" {
				names = append(names, r.Table)
			}
		}
		if d.List != nil {
			names = append(names, d.List.Tables()...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Possible returns the rules that an entry could go to below parent, whatever the unread tables hold, in the order in
// which they are tried. If sure, no unread table had a say, and the one rule, if any, is that of [Domain.Next].
func (d *Domain) Possible(parent *Rule, entry Entry, tables table.View) (rules []*Rule, sure bool) {
	k := d.below(parent)[entry.Key]
	found := k.find(entry.Value, tables)
	if k != nil && k.exact[entry.Value] == nil {
		for _, r := range k.tables {
			if r == found {
				break
			}
			if _, read := tables.Get(r.Table); !read {
				rules = append(rules, r)
			}
		}
	}
	if sure = rules == nil; found != nil {
		rules = append(rules, found)
	}
	return rules, sure
}

// Consults reports whether matching the entries looks into a table.
func (d *Domain) Consults(entries []Entry) bool {
	if d.List != nil && len(d.List.Tables()) > 0 {
		return true
	}
	var parent *Rule
	for _, entry := range entries {
		next, sure := d.Possible(parent, entry, table.View{Set: table.Unknown})
		if !sure || next == nil {
			return !sure
		}
		parent = next[0]
	}
	return false
}
