package tablefile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"envoy-rls/internal/config/spelling"
	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/policy"
)

// uses has the first line of each group, and of each column within a group. It stops growing at maxUses, which only a file
// whose group column holds something else reaches.
type uses map[use]int

type use struct{ group, column string } // the column is empty for the group itself

const maxUses = 4096

func (u uses) add(row table.Row, line int) {
	note := func(column string) {
		if _, noted := u[use{row.Group, column}]; !noted && len(u) < maxUses {
			u[use{strings.Clone(row.Group), strings.Clone(column)}] = line
		}
	}
	note("")
	for column := range row.Amounts {
		note(column)
	}
}

// vocabulary is what rules take from one table: by group, which is empty for any, the columns in lower case.
type vocabulary map[string][]string

func vocabularyOf(rules *limits.RuleSet, name string) vocabulary {
	v := vocabulary{}
	for _, d := range rules.Domains {
		for rule := range limits.Walk(d.Rules) {
			if rule.Table != name {
				continue
			}
			columns := v[rule.Group]
			for below := range limits.Walk([]*limits.Rule{rule}) {
				for _, l := range below.Limits {
					if l.Name != "" && !l.Unlimited {
						columns = append(columns, strings.ToLower(l.Name))
					}
				}
			}
			v[rule.Group] = columns
		}
		if list := policy.Of(d); list != nil {
			v.addList(list, name)
		}
	}
	return v
}

func (v vocabulary) addList(list *policy.List, name string) {
	take := func(group string, columns ...string) { v[group] = append(v[group], columns...) }
	for _, a := range list.Attributes {
		if a.Used() && a.Table == name {
			take("")
		}
	}
	for _, item := range list.Items {
		for _, c := range slices.Concat(item.When, item.Unless) {
			if c.Table == name {
				take(c.Group)
			}
			if c.Table == name && slices.Contains(item.When, c) && !item.Exempt() && !item.Limit.Unlimited {
				take(c.Group, strings.ToLower(item.Name))
			}
		}
	}
}

func (v vocabulary) columns() []string { return slices.Concat(slices.Collect(maps.Values(v))...) }

// Check returns all that is wrong or doubtful in the sheet, as the table of that name for these rules. If none of it is
// an error, [Sheet.Table] may be used.
func (s *Sheet) Check(rules *limits.RuleSet, name string) yamlfile.Problems {
	if s.Table == nil {
		return s.problems
	}
	var r yamlfile.Reader
	for _, p := range s.problems {
		r.Add(p)
	}
	warn := func(line int, m message) { r.Add(m.problem(yamlfile.Warning, s.at(line))) }
	v := vocabularyOf(rules, name)
	used := v.columns()
	if len(v) == 0 {
		r.Warnf(s.at(0), "%s", unusedTable(rules, name))
	}
	for _, c := range s.columns {
		switch {
		case c.leftOut() && slices.Contains(used, c.name):
			r.Add(messagef("%.80s %s", public(c.name), c.misfit).problem(yamlfile.Error, s.at(c.misfitLine)))
		case c.leftOut():
			warn(s.headerLine, messagef("%s; it is left out, since not all its cells are amounts (line %d)", v.unusedColumn(c.name), c.misfitLine))
		case len(v) > 0 && !slices.Contains(used, c.name):
			warn(s.headerLine, v.unusedColumn(c.name))
		}
	}
	for _, u := range s.uses.inOrder() {
		if doubt := v.doubt(u); !doubt.empty() && (u.column == "" || slices.Contains(used, u.column)) {
			warn(s.uses[u], doubt)
		}
	}
	return r.Problems()
}

// Doubts says what the rules make no use of in one row of the table of that name.
func Doubts(rules *limits.RuleSet, name string, row table.Row) (doubts []string) {
	v, all := vocabularyOf(rules, name), uses{}
	if len(v) == 0 {
		return []string{unusedTable(rules, name)}
	}
	all.add(row, 0)
	for _, u := range all.inOrder() {
		if doubt := v.doubt(u); !doubt.empty() {
			doubts = append(doubts, doubt.full)
		}
	}
	return doubts
}

func (u uses) inOrder() []use {
	return slices.SortedFunc(maps.Keys(u), func(a, b use) int { return cmp.Or(cmp.Compare(u[a], u[b]), cmp.Compare(a.column, b.column)) })
}

// doubt says why a use has no effect, if it has none and some rule uses the table.
func (v vocabulary) doubt(u use) message {
	_, ownRule := v[u.group]
	_, anyGroup := v[""]
	switch {
	case len(v) == 0:
	case u.column == "" && !ownRule && u.group == "":
		return messagef("no rule takes a row without a group")
	case u.column == "" && !ownRule:
		// The rule without a group takes the row, which is a mistake only if the group is a slip of the pen.
		if hint := suggest(u.group, slices.Sorted(maps.Keys(v))); !anyGroup || hint != "" {
			return messagef("no rule uses the group %.80q%s", u.group, hint)
		}
	case u.column == "":
	case !slices.Contains(v.columns(), u.column):
		return v.unusedColumn(u.column)
	case (ownRule || anyGroup) && !slices.Contains(v[u.group], u.column) && !slices.Contains(v[""], u.column):
		return messagef("the amount for %.80q has no effect: no rule for the row's group has a limit of that name", public(u.column))
	}
	return message{}
}

func (v vocabulary) unusedColumn(name string) message {
	return messagef("no rule uses the column %.80q%s", name, suggest(name, append(slices.Sorted(slices.Values(v.columns())), "group", "parent", "expires")))
}

func unusedTable(rules *limits.RuleSet, name string) string {
	return fmt.Sprintf("no rule uses the table %q%s", name, suggest(name, rules.Tables()))
}

func suggest(word string, known []string) public {
	if meant, ok := spelling.Closest(word, known); ok && meant != "" {
		return public(fmt.Sprintf(" (did you mean %q?)", meant))
	}
	return ""
}
