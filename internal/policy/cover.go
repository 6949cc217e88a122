package policy

import (
	"net/netip"
	"slices"
	"strings"

	"envoy-rls/internal/limits"
)

// Dead is an item that no request can meet. Only one of the reasons is set.
type Dead struct {
	Item *Item

	Clash      [2]*Condition // of its own when and its file's, which nothing meets both
	Excluded   bool          // its unless takes all that its when does
	PrecededBy *Item         // of its name, which takes all that it would
	LiftedBy   *Item         // an exemption that does, unless the path is oddly spelt
}

// Dead returns the items that are sure never to apply, whatever the tables hold. It may miss some, such as one that several
// others cover between them.
func (l *List) Dead() (dead []Dead) {
	var exemptions []*Item // that no item of their name comes before
	for i, item := range l.Items {
		if item.Exempt() && (i == 0 || l.Items[i-1].contest != item.contest) {
			exemptions = append(exemptions, item)
		}
	}
	first := 0 // of the item's contest
	for i, item := range l.Items {
		if item.contest != l.Items[first].contest {
			first = i
		}
		if d := item.whyDead(l.Items[first:i], exemptions); d != (Dead{}) {
			d.Item = item
			dead = append(dead, d)
		}
	}
	return dead
}

func (it *Item) whyDead(earlier, exemptions []*Item) Dead {
	for i, a := range it.When {
		for _, b := range it.When[i+1:] {
			if a.excludes(b) {
				return Dead{Clash: [2]*Condition{a, b}}
			}
		}
	}
	if len(it.Unless) > 0 && it.Unless.cover(it.When) {
		return Dead{Excluded: true}
	}
	for _, other := range earlier {
		if other.covers(it) {
			return Dead{PrecededBy: other}
		}
	}
	for _, other := range exemptions {
		if other.file == it.file && !it.Exempt() && other.covers(it) {
			return Dead{LiftedBy: other}
		}
	}
	return Dead{}
}

// covers reports whether the item matches every request that other does.
func (it *Item) covers(other *Item) bool { return it.spares(other) && it.When.cover(other.When) }

// spares reports whether the item's unless leaves it every request that other's does.
func (it *Item) spares(other *Item) bool {
	return len(it.Unless) == 0 || len(other.Unless) > 0 && other.Unless.cover(it.Unless)
}

// cover reports whether the conditions hold whenever the narrower ones do.
func (cs Conditions) cover(narrower Conditions) bool {
	return all(cs, func(c *Condition) bool { return slices.ContainsFunc(narrower, c.covers) })
}

func (c *Condition) covers(other *Condition) bool {
	switch {
	case c.attribute != other.attribute:
		return false
	case slices.Contains(c.Texts, "*"), c.attribute.Kind == Path && slices.Contains(c.Texts, "/*"):
		return true
	case other.Table != "":
		return c.Table == other.Table && (c.Group == "" || c.Group == other.Group)
	case other.Regex != nil:
		return c.Regex != nil && c.Regex.String() == other.Regex.String()
	}
	// A wildcard that matches another's text, stars and all, matches whatever that one does.
	takes := func(text limits.Wildcard) bool {
		return anyMatches(c.written, string(text)) || c.Regex != nil && !strings.Contains(string(text), "*") && c.Regex.Matches(string(text))
	}
	return all(other.written, takes) && all(other.Ranges, func(p netip.Prefix) bool { return within(p, c.Ranges) })
}

// excludes reports whether no value meets both conditions.
func (c *Condition) excludes(other *Condition) bool {
	switch {
	case c.attribute != other.attribute, c.Regex != nil, other.Regex != nil:
		return false
	case c.Table != "" || other.Table != "":
		return c.Table == other.Table && c.Group != "" && other.Group != "" && c.Group != other.Group
	case len(c.Texts) > 0 && len(other.Ranges) > 0, len(c.Ranges) > 0 && len(other.Texts) > 0:
		return false
	}
	return all(c.Ranges, func(p netip.Prefix) bool { return !slices.ContainsFunc(other.Ranges, p.Overlaps) }) &&
		all(c.patterns, func(a limits.Wildcard) bool {
			return all(other.patterns, func(b limits.Wildcard) bool { return !overlap(string(a), string(b)) })
		})
}

// overlap reports whether some text matches both wildcards.
func overlap(a, b string) bool {
	if !strings.Contains(a, "*") || !strings.Contains(b, "*") {
		return limits.Wildcard(a).Matches(b) || limits.Wildcard(b).Matches(a)
	}
	startA, endA := ends(a)
	startB, endB := ends(b)
	return (strings.HasPrefix(startA, startB) || strings.HasPrefix(startB, startA)) && (strings.HasSuffix(endA, endB) || strings.HasSuffix(endB, endA))
}

// ends returns the text before the first star of a wildcard that has one, and after the last.
func ends(wildcard string) (start, end string) {
	start, _, _ = strings.Cut(wildcard, "*")
	return start, wildcard[strings.LastIndex(wildcard, "*")+1:]
}

func all[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}
