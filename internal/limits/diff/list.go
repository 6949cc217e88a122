package diff

import (
	"fmt"
	"slices"

	"envoy-rls/internal/limits"
)

// item is one of a `limits:` list.
type item struct {
	*limits.Rule
	limits.Terms
	limit    *limits.Limit // nil for an exemption
	position int
	pair     *item // what it is an edit of, or was edited into
}

func itemsOf(d *limits.Domain) (items []*item) {
	if d.List == nil {
		return nil
	}
	for i, r := range d.List.Rules() {
		it := &item{Rule: r, Terms: d.List.Terms(r), position: i}
		if !r.Exempt {
			it.limit = r.Limits[0]
		}
		items = append(items, it)
	}
	return items
}

// contest is the same for items among which the first to match applies.
func (it *item) contest() string {
	return fmt.Sprintf("%q %t", it.Key, it.limit != nil && it.limit.Shadow)
}

func (it *item) conditions() string { return fmt.Sprintf("%q %q", it.When, it.Unless) }

func (it *item) budget() string {
	if it.limit == nil {
		return noBudget(it.Rule)
	}
	return budget(it.limit)
}

func (it *item) counts() bool { return it.limit != nil && !it.limit.Unlimited }

// itemLikenesses are the grounds for taking one item for an edit of another, best first. The last is a change of name.
var itemLikenesses = []func(*item) string{
	func(it *item) string { return it.contest() + it.conditions() },
	func(it *item) string { return fmt.Sprintf("%q", it.Key) + it.conditions() },
	(*item).contest,
	func(it *item) string { return it.Path + it.conditions() + it.budget() },
}

func pairItems(before, after []*item) {
	for _, likeness := range itemLikenesses {
		of := func(it *item) string { return fmt.Sprint(it.Exempt, likeness(it)) }
		free := map[string][]*item{}
		for _, old := range before {
			if old.pair == nil {
				free[of(old)] = append(free[of(old)], old)
			}
		}
		for _, it := range after {
			if found := free[of(it)]; it.pair == nil && len(found) > 0 {
				it.pair, found[0].pair, free[of(it)] = found[0], it, found[1:]
			}
		}
	}
}

func (c *comparison) compareLists(before, after *limits.Domain) {
	earlier, later := itemsOf(before), itemsOf(after)
	pairItems(earlier, later)
	byName := map[string][]*item{}
	for _, old := range earlier {
		byName[old.Key] = append(byName[old.Key], old)
	}
	var previous *item // of the paired items
	for _, it := range later {
		change := Change{Kind: Added, Limit: it.Key, Budget: it.budget(), Usage: usageOf(it, byName[it.Key])}
		if it.pair != nil {
			change.Kind, change.Budget, change.Edits = Changed, "", editsOfItem(it.pair, it)
			if previous != nil && previous.contest() == it.contest() && previous.pair.position > it.pair.position {
				change.Edits = append(change.Edits, Edit{"order", short("before " + previous.Path), "after it"})
			}
			previous = it
		}
		if it.pair == nil || len(change.Edits) > 0 {
			c.add(change, after, it.Rule, it.Source)
		}
	}
	for _, old := range earlier {
		if old.pair == nil {
			c.add(Change{Kind: Removed, Limit: old.Key, Budget: old.budget()}, before, old.Rule, old.Source)
		}
	}
}

// usageOf says what an item finds in its counters, given the earlier items of its name.
func usageOf(it *item, namesakes []*item) Usage {
	if !it.counts() {
		return Usage{}
	}
	alike := func(old *item) bool { return old != nil && old.counts() && old.limit.CountsLike(it.limit) }
	at := slices.IndexFunc(namesakes, alike)
	switch {
	case at < 0:
		return Usage{Counters: Afresh}
	case namesakes[at].Counted != it.Counted:
		return Usage{Counters: PartlyAfresh, For: "clients whose attributes get other values"}
	case alike(it.pair):
		return Usage{Counters: Kept}
	default:
		return Usage{Counters: TakenOver, From: short(it.Key + " " + namesakes[at].Path)}
	}
}

func editsOfItem(before, after *item) (edits []Edit) {
	note := func(key, from, to string) {
		if from != to {
			edits = append(edits, Edit{key, short(from), short(to)})
		}
	}
	note("name", before.Key, after.Key)
	note("when", before.When, after.When)
	note("unless", before.Unless, after.Unless)
	if before.When == after.When && before.Unless == after.Unless {
		note("attributes", before.Matched, after.Matched)
	}
	if after.limit == nil {
		return edits
	}
	a, b := before.limit, after.limit
	note("per", perOf(a), perOf(b))
	if perOf(a) == perOf(b) && !slices.Contains(edits, Edit{"attributes", short(before.Counted), short(after.Counted)}) {
		note("attributes", before.Counted, after.Counted)
	}
	note("rate", rateOf(a), rateOf(b))
	note("charge_on", before.ChargeOn, after.ChargeOn)
	note("cost", before.Cost, after.Cost)
	note("estimate", estimateOf(before), estimateOf(after))
	if a.Unlimited || b.Unlimited {
		return edits
	}
	rest := *a // What is not told above has the same keys as in a tree.
	rest.Name, rest.Rate, rest.CountBy, rest.Cost = b.Name, b.Rate, b.CountBy, b.Cost
	return slices.Concat(edits, editsOfLimit(&rest, b), editsOf(settingFields, &before.Settings, &after.Settings))
}

func perOf(l *limits.Limit) string {
	if len(l.CountBy) == 0 {
		return ""
	}
	return fmt.Sprint(l.CountBy)
}

func rateOf(l *limits.Limit) string {
	if l.Unlimited {
		return "unlimited"
	}
	return l.Rate.String()
}

func estimateOf(it *item) string {
	if it.Estimate == 0 {
		return ""
	}
	return fmt.Sprint(it.Estimate)
}
