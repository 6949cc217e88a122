package limits

import (
	"slices"
	"strings"

	"github.com/gaissmai/bart"

	"envoy-rls/internal/limits/secret"
	"envoy-rls/internal/limits/table"
)

// Match returns the rule at which the entries end, or nil if one of them matches nothing. It takes an unread table to be
// empty; [Domain.Awaiting] tells whether that mattered. [Rule.LimitsFor] then gives the amounts.
func (d *Domain) Match(entries []Entry, tables table.View) *Rule {
	rule, depth := d.Follow(entries, tables)
	if depth < len(entries) {
		return nil
	}
	return rule
}

// Follow goes down the tree, without backtracking, for as long as entries match. It returns the last rule that it
// reached, or nil, and how many entries took it there.
func (d *Domain) Follow(entries []Entry, tables table.View) (last *Rule, depth int) {
	candidates := d.rules
	for _, entry := range entries {
		rule := candidates[entry.Key].find(entry.Value, tables)
		if rule == nil {
			break
		}
		last, candidates = rule, rule.children
		depth++
	}
	return last, depth
}

// Next is one step of [Domain.Follow]: the rule that an entry goes to below parent, which is nil for the first entry.
func (d *Domain) Next(parent *Rule, entry Entry, tables table.View) *Rule {
	return d.below(parent)[entry.Key].find(entry.Value, tables)
}

func (d *Domain) below(parent *Rule) level {
	if parent == nil {
		return d.rules
	}
	return parent.children
}

// level indexes sibling rules by key.
type level map[string]*keyRules

// keyRules are the siblings that have one key, in the order in which they are tried.
type keyRules struct {
	exact    map[string]*Rule
	tables   []*Rule // those with a group first
	ranges   *bart.Table[*Rule]
	patterns []pattern
	bare     *Rule
}

type pattern struct {
	matches func(value string) bool
	rule    *Rule
}

func newLevel(rules []*Rule) level {
	if len(rules) == 0 {
		return nil
	}
	l := level{}
	for _, r := range rules {
		if l[r.Key] == nil {
			l[r.Key] = new(keyRules)
		}
		l[r.Key].add(r)
	}
	return l
}

func (k *keyRules) add(r *Rule) {
	for _, value := range r.Values {
		if k.exact == nil {
			k.exact = map[string]*Rule{}
		}
		putFirst(k.exact, value, r) // Patterns too: Envoy Gateway sends "route/*" to mean the rule "route/*".
		if strings.Contains(value, "*") {
			k.patterns = append(k.patterns, pattern{Wildcard(value).Matches, r})
		}
	}
	for _, prefix := range r.CIDRs {
		if k.ranges == nil {
			k.ranges = new(bart.Table[*Rule])
		}
		prefix = table.CanonicalPrefix(prefix)
		if _, taken := k.ranges.Get(prefix); !taken {
			k.ranges.Insert(prefix, r)
		}
	}
	if r.Table != "" {
		at := slices.IndexFunc(k.tables, func(other *Rule) bool { return r.Group != "" && other.Group == "" })
		if at < 0 {
			at = len(k.tables)
		}
		k.tables = slices.Insert(k.tables, at, r)
	}
	if r.Regex != nil {
		k.patterns = append(k.patterns, pattern{r.Regex.Matches, r})
	}
	if r.Bare() && k.bare == nil {
		k.bare = r
	}
}

func (k *keyRules) find(value string, tables table.View) *Rule {
	if k == nil {
		return nil
	}
	if rule := k.exact[value]; rule != nil {
		return rule
	}
	var row table.Row
	var found bool
	for i, rule := range k.tables {
		if i == 0 || rule.Table != k.tables[i-1].Table {
			row, found = tables.Find(rule.Table, value)
		}
		if found && (rule.Group == "" || rule.Group == row.Group) {
			return rule
		}
	}
	if secret.IsStandIn(value) {
		return k.locate(secret.Mask(value))
	}
	if k.ranges != nil {
		if prefix, ok := table.ParseRange(value); ok {
			if rule, ok := k.ranges.LookupPrefix(prefix); ok {
				return rule
			}
		}
	}
	for _, p := range k.patterns {
		if p.matches(value) {
			return p.rule
		}
	}
	return k.bare
}

// Wildcard is text in which each * stands for any bytes.
type Wildcard string

// Matches reports whether the wildcard stands for all of value.
func (w Wildcard) Matches(value string) bool {
	start, pattern, starred := strings.Cut(string(w), "*")
	if !starred {
		return start == value
	}
	rest, ok := strings.CutPrefix(value, start)
	for ok {
		part, after, more := strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(rest, part)
		}
		_, rest, ok = strings.Cut(rest, part)
		pattern = after
	}
	return false
}
