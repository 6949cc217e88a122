package tablefile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"envoy-rls/internal/config/spelling"
	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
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
	if v.unused() {
		r.Warnf(s.at(0), "%s", unusedTable(rules, name))
	}
	if v.onlyAddresses() && s.notAddressLine > 0 {
		r.Add(messagef("%.80q %s%s", s.notAddress, notAnAddress, s.listHint).problem(yamlfile.Error, s.at(s.notAddressLine)))
	}
	for _, c := range s.columns {
		if doubt := v.pastBound(c.name, c.greatest); !doubt.empty() {
			warn(c.greatestLine, doubt)
		}
		switch {
		case c.leftOut() && slices.Contains(used, c.name):
			r.Add(messagef("%.80s %s", public(c.name), c.misfit).problem(yamlfile.Error, s.at(c.misfitLine)))
		case c.leftOut():
			warn(s.headerLine, messagef("%s; it is left out, since not all its cells are amounts (line %d)", v.unusedColumn(c.name), c.misfitLine))
		case !v.unused() && !slices.Contains(used, c.name):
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

const notAnAddress public = "is no address or range such as 10.0.0.0/8, and rules look up only addresses in this table, so it could never match"

// CheckValue refuses a value that the rules could never find in the table of that name. Its error completes a sentence.
func CheckValue(rules *limits.RuleSet, name, value string) error {
	if !matchesAddresses(value) && vocabularyOf(rules, name).onlyAddresses() {
		return errors.New(string(notAnAddress))
	}
	return nil
}

// Doubts says what the rules make no use of in one row of the table of that name.
func Doubts(rules *limits.RuleSet, name string, row table.Row) (doubts []string) {
	v, all := vocabularyOf(rules, name), uses{}
	if v.unused() {
		return []string{unusedTable(rules, name)}
	}
	all.add(row, 0)
	for _, u := range all.inOrder() {
		if doubt := v.doubt(u); !doubt.empty() {
			doubts = append(doubts, doubt.full)
		}
	}
	for column, amount := range row.Amounts {
		if doubt := v.pastBound(column, amount); !doubt.empty() {
			doubts = append(doubts, doubt.full)
		}
	}
	return doubts
}

// pastBound says that an amount is more than some limit of that name can count.
func (v *vocabulary) pastBound(column string, amount uint64) message {
	l := v.lowest[column]
	if l == nil || amount <= mostOf(l) || amount == table.Unlimited {
		return message{}
	}
	return messagef("%s counts at most %d, so that is what a greater amount for %.80q gives", l.Algorithm, mostOf(l), public(column))
}

func (u uses) inOrder() []use {
	return slices.SortedFunc(maps.Keys(u), func(a, b use) int { return cmp.Or(cmp.Compare(u[a], u[b]), cmp.Compare(a.column, b.column)) })
}

// doubt says why a use has no effect, if it has none and some rule uses the table.
func (v *vocabulary) doubt(u use) message {
	_, ownRule := v.groups[u.group]
	_, anyGroup := v.groups[""]
	switch {
	case v.unused():
	case u.column == "" && !ownRule && u.group == "":
		return messagef("no rule takes a row without a group")
	case u.column == "" && !ownRule:
		// The rule without a group takes the row, which is a mistake only if the group is a slip of the pen.
		if hint := suggest(u.group, slices.Sorted(maps.Keys(v.groups))); !anyGroup || hint != "" {
			return messagef("no rule uses the group %.80q%s", u.group, hint)
		}
	case u.column == "":
	case !slices.Contains(v.columns(), u.column):
		return v.unusedColumn(u.column)
	case (ownRule || anyGroup) && !slices.Contains(v.groups[u.group], u.column) && !slices.Contains(v.groups[""], u.column):
		return messagef("the amount for %.80q has no effect: no rule for the row's group has a limit of that name", public(u.column))
	}
	return message{}
}

func (v *vocabulary) unusedColumn(name string) message {
	return messagef("no rule uses the column %.80q%s", name, suggest(name, append(v.columns(), ownColumns[1:]...)))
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
