package policy

import (
	"slices"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
)

// Missed returns an item that matches the request and that the index does not find, or nil.
func (l *List) Missed(entries []limits.Entry, tables table.View) *Item {
	r := l.read(entries, false, tables)
	defer r.release()
	found := l.index.find(r)
	for i, item := range l.Items {
		if r.matches(item) != (truths{}) && !slices.Contains(found, int32(i)) {
			return item
		}
	}
	return nil
}
