// Package diff says what an edit of the rules does: which limits it adds, removes and changes, and above all which
// counters start afresh, since that gives clients their budgets back.
//
// It is a pure function of two rule sets. It knows no file, log or store, and nothing of the usage that counters hold.
package diff

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"envoy-rls/internal/limits"
)

// Diff is how one rule set differs from an earlier one. It shares nothing with either but strings, so keeping it does
// not keep them in memory.
type Diff struct {
	Added   int `json:"added"`
	Removed int `json:"removed"`
	Changed int `json:"changed"`
	Afresh  int `json:"afresh"` // of the added and changed limits, those with a counter that starts afresh

	Changes  []Change `json:"changes"`            // changed limits with such a counter first, and added limits last
	Unlisted int      `json:"unlisted,omitempty"` // changes that are counted above, and left out of the list

	// Partial says that so many descriptors go to other rules than before that not all were followed there.
	Partial bool `json:"partial,omitempty"`
}

// Change is what has become of one limit, or of a rule that has none.
type Change struct {
	Kind   Kind   `json:"kind"`
	Domain string `json:"domain"`
	Rule   string `json:"rule"`            // its path
	Limit  string `json:"limit,omitempty"` // its name
	File   string `json:"file"`            // among the earlier rules if it is removed, and else among the later
	Line   int    `json:"line,omitempty"`

	Budget string `json:"budget,omitempty"` // of what is added or removed, such as "100 per minute, token_bucket"
	Edits  []Edit `json:"edits,omitempty"`  // of what is changed
	Usage
}

// Kind says whether a limit is in the earlier rules, the later or both.
type Kind string

// The kinds.
const (
	Added   Kind = "added"
	Removed Kind = "removed"
	Changed Kind = "changed"
)

// Between compares two rule sets. It counts every change, and lists no more than most.
func Between(before, after *limits.RuleSet, most int) Diff {
	c := comparison{most: most, moves: maxMoves}
	for _, d := range after.Domains {
		c.compare(cmp.Or(before.Domain(d.Name), &limits.Domain{Name: d.Name}), d)
	}
	for _, d := range before.Domains {
		if after.Domain(d.Name) == nil {
			c.compare(d, &limits.Domain{Name: d.Name})
		}
	}
	c.Changes = append([]Change{}, slices.Concat(c.byUrgency[:]...)...)
	c.Changes = c.Changes[:min(len(c.Changes), most)]
	c.Unlisted = c.Added + c.Removed + c.Changed - len(c.Changes)
	return c.Diff
}

// Empty reports whether nothing differs.
func (d Diff) Empty() bool { return d.Added+d.Removed+d.Changed == 0 }

// String sums up: "1 added, 0 removed, 2 changed; 2 with counters that start afresh".
func (d Diff) String() string {
	if d.Empty() {
		return "no limit changes"
	}
	text := fmt.Sprintf("%d added, %d removed, %d changed; ", d.Added, d.Removed, d.Changed)
	if d.Afresh == 0 {
		text += "no counter starts afresh"
	} else {
		text += fmt.Sprintf("%d with counters that start afresh", d.Afresh)
	}
	if d.Partial {
		text += ", but too many descriptors change rules for all to be followed"
	}
	return text
}

// String gives one line, such as "changed api user (per-user): unit minute -> hour; its counters start afresh".
func (c Change) String() string {
	subject := fmt.Sprintf("%s %.200s %.500s", c.Kind, c.Domain, c.Rule)
	if c.Limit != "" {
		subject += fmt.Sprintf(" (%.200s)", c.Limit)
	}
	edits := make([]string, len(c.Edits))
	for i, e := range c.Edits {
		edits[i] = e.String()
	}
	parts := []string{c.Budget, strings.Join(edits, ", "), c.Usage.String()}
	return subject + ": " + strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}

// comparison gathers the changes of all domains.
type comparison struct {
	Diff
	most      int
	moves     int // what is left of maxMoves
	byUrgency [3][]Change
}

func (c *comparison) compare(before, after *limits.Domain) {
	c.compareLists(before, after)
	pairs := pairDomains(before, after)
	usage := c.follow(before, after, pairs)
	for rule := range limits.Walk(after.Rules) {
		old := pairs.rules[rule]
		var ruleEdits []Edit
		if old != nil {
			ruleEdits = editsOfRule(old, rule, pairs.overtakes[rule])
		}
		for _, l := range rule.Limits {
			change := Change{Kind: Added, Limit: l.Name, Usage: usage[l].sumUp()}
			if was := pairs.limits[l]; was == nil {
				change.Budget = budget(l)
			} else {
				change.Kind, change.Edits = Changed, append(editsOfLimit(was, l), ruleEdits...)
			}
			if change.Kind == Added || len(change.Edits) > 0 || change.StartsAfresh() || change.Counters == TakenOver {
				c.add(change, after, rule, l.Source)
			}
		}
		switch {
		case len(rule.Limits) > 0:
		case len(ruleEdits) > 0:
			c.add(Change{Kind: Changed, Edits: ruleEdits}, after, rule, rule.Source)
		case old == nil && isEnd(rule):
			c.add(Change{Kind: Added, Budget: noBudget(rule)}, after, rule, rule.Source)
		}
	}
	for rule := range limits.Walk(before.Rules) {
		for _, l := range rule.Limits {
			if !pairs.limitStays[l] {
				c.add(Change{Kind: Removed, Limit: l.Name, Budget: budget(l)}, before, rule, l.Source)
			}
		}
		if !pairs.ruleStays[rule] && len(rule.Limits) == 0 && isEnd(rule) {
			c.add(Change{Kind: Removed, Budget: noBudget(rule)}, before, rule, rule.Source)
		}
	}
}

func (c *comparison) add(change Change, d *limits.Domain, rule *limits.Rule, at limits.Source) {
	change.Domain, change.Rule, change.File, change.Line = d.Name, rule.Path, at.File, at.Line
	switch change.Kind {
	case Added:
		c.Added++
	case Removed:
		c.Removed++
	case Changed:
		c.Changed++
	}
	if change.StartsAfresh() {
		c.Afresh++
	}
	if list := &c.byUrgency[change.rank()]; len(*list) < c.most {
		*list = append(*list, change)
	}
}

// LosesUsage reports whether clients get their budgets back. An added limit's counters have no usage to lose.
func (c Change) LosesUsage() bool { return c.Kind == Changed && c.StartsAfresh() }

func (c Change) rank() int {
	switch {
	case c.LosesUsage():
		return 0
	case c.Kind != Added:
		return 1
	default:
		return 2
	}
}

// isEnd reports whether a rule without limits is there for its own sake, and not only as the way to others.
func isEnd(rule *limits.Rule) bool { return rule.Exempt || len(rule.Children) == 0 }

func noBudget(rule *limits.Rule) string {
	if rule.Exempt {
		return "exempt"
	}
	return "no limit"
}

func budget(l *limits.Limit) string {
	switch {
	case l.Unlimited:
		return "unlimited"
	case l.Shadow:
		return fmt.Sprintf("%s, %s, in shadow mode", l.Rate, l.Algorithm)
	default:
		return fmt.Sprintf("%s, %s", l.Rate, l.Algorithm)
	}
}
