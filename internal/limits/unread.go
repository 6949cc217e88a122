package limits

import (
	"iter"
	"math"

	"envoy-rls/internal/limits/table"
)

// Awaiting tells whether the entries' limits depend on a table that is unread. If so it returns, of the rules with a limit
// at which they could end, the one that allows most. Otherwise it returns nil.
func (d *Domain) Awaiting(entries []Entry, tables table.View) (widest *Rule) {
	if !tables.AnyUnread() {
		return nil
	}
	for rule, sure := range d.ends(entries, tables) {
		if !sure && len(rule.Limits) > 0 && !rule.Limits[0].Unlimited && (widest == nil || allowance(rule) > allowance(widest)) {
			widest = rule
		}
	}
	return widest
}

// allowance orders rules by the tightest of their limits, in calls a second. A cap on places comes above any rate.
func allowance(r *Rule) float64 {
	least := math.Inf(1)
	for _, l := range r.Limits {
		if l.Enforced() && l.Cost > 0 && (l.Unit != 0 || l.Amount == 0) {
			least = min(least, float64(l.Amount)/float64(l.Cost)/max(l.Period().Seconds(), 1))
		}
	}
	return least
}

// Reachable yields every limit under which the entries may have been counted, whatever the tables held then.
func (d *Domain) Reachable(entries []Entry) iter.Seq[*Limit] {
	return func(yield func(*Limit) bool) {
		for rule := range d.ends(entries, table.View{Set: table.Unknown}) {
			chain := rule.Chain()
			for _, l := range rule.Limits {
				if l.Unlimited {
					continue
				}
				if !yield(l) {
					return
				}
				for entry, step := range chain {
					if step.Table != "" && !l.CountsEntry(entry) && !yield(l.forRow(l.Amount, entry)) {
						return
					}
				}
			}
		}
	}
}

// ends yields the rules at which the entries could end, and whether no unread table had a say in that.
func (d *Domain) ends(entries []Entry, tables table.View) iter.Seq2[*Rule, bool] {
	return func(yield func(*Rule, bool) bool) {
		var descend func(at *Rule, rest []Entry, sure bool) bool
		descend = func(at *Rule, rest []Entry, sure bool) bool {
			if len(rest) == 0 {
				return at == nil || yield(at, sure)
			}
			next, sureOfStep := d.Possible(at, rest[0], tables)
			for _, r := range next {
				if !descend(r, rest[1:], sure && sureOfStep) {
					return false
				}
			}
			return true
		}
		descend(nil, entries, true)
	}
}
