package explain

import (
	"fmt"
	"slices"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/policy"
)

// Hints is [NearMisses] for a descriptor that is wholly known, and first says where a table kept it from a rule. There is at
// least one for a descriptor that reaches no limit.
func Hints(d *limits.Domain, tables table.View, entries []limits.Entry) (hints []Hint) {
	end := d.Match(entries, tables)
	matched := end != nil && Decides(end)
	if list := policy.Of(d); list != nil && !matched {
		hints = unknownAttributes(list, entries)
		if len(d.Rules) == 0 && len(hints) > 0 {
			return hints
		}
	}
	var parent *limits.Rule
	for _, entry := range entries {
		taker := d.Next(parent, entry, tables)
		possible, _ := d.Possible(parent, entry, table.Unknown.At(tables.Now))
		for _, rule := range possible {
			if rule.Table == "" || matched && taker.Table != "" {
				break
			}
			if hint := (Hint{Kind: Row, Text: rowOf(rule.Table, tables, entry)}); !slices.Contains(hints, hint) {
				hints = append(hints, hint)
			}
		}
		if parent = taker; parent == nil {
			break
		}
	}
	return append(hints, NearMisses(d, ShapeOf(entries))...)
}

// rowOf says what a table has for an entry.
func rowOf(name string, tables table.View, entry limits.Entry) string {
	t, read := tables.Get(name)
	shown := limits.FormatEntries([]limits.Entry{entry})
	if row, ok := t.Find(entry.Value, tables.Now); ok {
		return fmt.Sprintf("%s has the row %s in the table %s (%s)", shown, row.Value, name, row.Terms())
	}
	switch row, ok := t.Find(entry.Value, time.Time{}); {
	case !read:
		return fmt.Sprintf("the table %s has not been read yet", name)
	case ok:
		return fmt.Sprintf("the row of %s in the table %s expired at %s", shown, name, row.Expires.Format(time.RFC3339))
	case t.Len() == 0:
		return fmt.Sprintf("the table %s is empty; away from the service, give its file with --table %s=FILE", name, name)
	default:
		return fmt.Sprintf("%s has no row in the table %s", shown, name)
	}
}
