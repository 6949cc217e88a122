package policy

import (
	"slices"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
)

// Needs returns the attributes that a front end must supply for this item, as [List.Needs] does for all.
func (it *Item) Needs() (needs []*Attribute) {
	add := func(a *Attribute) {
		for a.Kind == Parent {
			a = a.child
		}
		if !slices.Contains(needs, a) {
			needs = append(needs, a)
		}
	}
	for _, c := range slices.Concat(it.When, it.Unless) {
		add(c.attribute)
	}
	for _, a := range it.per {
		add(a)
	}
	return needs
}

// NeedsBody reports whether an item that depends on the model or on tokens could match a request whose body is not yet read.
func (l *List) NeedsBody(attributes []limits.Entry, tables table.View) bool {
	r := l.read(attributes, false, tables)
	defer r.release()
	model := l.Attributes[Model]
	for _, a := range l.Attributes {
		if a.descendsFrom(model) {
			r.values[a.slot] = value{unknown: true}
		}
	}
	return slices.ContainsFunc(l.index.find(r), func(i int32) bool {
		item := l.Items[i]
		return item.readsBody(model) && r.matches(item) != truths{}
	})
}

func (it *Item) readsBody(model *Attribute) bool {
	onModel := func(c *Condition) bool { return c.attribute.descendsFrom(model) }
	return it.Charging.Cost.Kind == TokenCost || slices.ContainsFunc(it.When, onModel) || slices.ContainsFunc(it.Unless, onModel) ||
		slices.ContainsFunc(it.per, func(a *Attribute) bool { return a.descendsFrom(model) })
}
