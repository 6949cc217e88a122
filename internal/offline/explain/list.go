package explain

import (
	"fmt"
	"slices"
	"strings"

	"envoy-rls/internal/config/spelling"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/policy"
)

// Item is an item of a `limits:` list that does not apply to a request.
type Item struct {
	Name   string `json:"name"`
	Source string `json:"source"`
	Why    string `json:"why"`
}

// maxPassedOver is how many such items are listed. Those that came closest are kept.
const maxPassedOver = 30

// describeRequest is for a descriptor that is a request's attributes.
func describeRequest(list *policy.List, tables table.View, entries []limits.Entry) Descriptor {
	account := list.Account(entries, tables)
	d := Descriptor{Outcome: engine.Skipped.String(), Steps: []Step{}, Attributes: limits.FormatEntries(account.Attributes)}
	var outcomes []engine.Match
	var others []policy.Ruling
	for _, ruling := range account.Rulings {
		switch item := ruling.Item; {
		case !ruling.Applies:
			others = append(others, ruling)
		case item.Exempt():
			outcomes = append(outcomes, engine.Exempt)
			d.Exemptions = append(d.Exemptions, Item{item.Name, item.Source.String(), "lifts the limits of its file " + item.Rule.Path})
		case ruling.Limit.Unlimited || ruling.Limit.Cost == 0:
			outcomes = append(outcomes, engine.Unlimited)
			d.Limits = append(d.Limits, Limit{Name: item.Name, Source: item.Source.String(), Unlimited: true})
		default:
			outcomes = append(outcomes, engine.Limited)
			d.Limits = append(d.Limits, describeItem(ruling))
		}
	}
	if len(outcomes) > 0 {
		d.Outcome = slices.Min(outcomes).String()
	}
	if len(others) > maxPassedOver {
		slices.SortStableFunc(others, func(a, b policy.Ruling) int { return distance(a) - distance(b) })
		d.MorePassedOver, others = len(others)-maxPassedOver, others[:maxPassedOver]
	}
	for _, ruling := range others {
		d.PassedOver = append(d.PassedOver, Item{ruling.Item.Name, ruling.Item.Source.String(), whyNot(ruling, account, tables)})
	}
	d.Hints = missingParents(list, account, tables)
	return d
}

// distance is the percentage of an item's conditions that were not met.
func distance(r policy.Ruling) int { return 100 * len(r.Unmet) / max(len(r.Item.When), 1) }

func describeItem(ruling policy.Ruling) Limit {
	item, l := ruling.Item, ruling.Limit
	b := budgetOf(l, item.Reserves())
	b.CountedBy, b.ChargeOn = CountedBy(l, ruling.Entries), item.Charging.ShowStatuses()
	if cost := &item.Charging.Cost; cost.Kind == policy.FixedCost {
		b.Cost = cost.Fixed
	} else {
		b.CostFrom, b.Estimate = cost.String(), cost.Reserve(l, policy.Body{})
	}
	if len(item.Per) > 0 && !slices.ContainsFunc(ruling.Entries, func(e limits.Entry) bool { return slices.Contains(item.Per, e.Key) }) {
		b.Lacks = strings.Join(item.Per, " and ")
	}
	return Limit{Name: item.Name, Source: item.Source.String(), Budget: b}
}

func whyNot(r policy.Ruling, account policy.Account, tables table.View) string {
	switch {
	case r.Excluded:
		return "it is not for " + r.Item.Unless.String()
	case r.Yields != nil:
		return fmt.Sprintf("the %s at %s applies in its place", r.Yields.Name, r.Yields.Source)
	case r.LiftedBy != nil:
		return fmt.Sprintf("%s (%s) exempts the request", r.LiftedBy.Name, r.LiftedBy.Source)
	case r.OneForm:
		return fmt.Sprintf("an exemption must take both the path as it came, %s, and its normal form", account.RawPath)
	case r.Awaits:
		return "it depends on a table that has not been read yet"
	}
	reasons := make([]string, len(r.Unmet))
	for i, c := range r.Unmet {
		switch e, has := entryOf(account, c.Attribute); {
		case !has:
			reasons[i] = fmt.Sprintf("it needs %s, and the request has no %s", c, c.Attribute)
		case c.Table != "":
			reasons[i] = fmt.Sprintf("it needs %s, and %s", c, rowOf(c.Table, tables, e))
		default:
			reasons[i] = fmt.Sprintf("it needs %s", c)
		}
	}
	return strings.Join(reasons, "; ")
}

func entryOf(account policy.Account, attribute string) (limits.Entry, bool) {
	at := slices.IndexFunc(account.Attributes, func(e limits.Entry) bool { return e.Key == attribute })
	if at < 0 {
		return limits.Entry{}, false
	}
	return account.Attributes[at], true
}

// missingParents says why a request that has a child attribute lacks its parent.
func missingParents(list *policy.List, account policy.Account, tables table.View) (hints []Hint) {
	for _, a := range list.Attributes {
		if _, has := entryOf(account, a.Name); has || a.Kind != policy.Parent || !a.Used() {
			continue
		}
		if child, has := entryOf(account, a.Field); has {
			hints = append(hints, Hint{Kind: Row, Text: fmt.Sprintf("the request has no %s: %s", a.Name, rowOf(a.Table, tables, child))})
		}
	}
	return hints
}

// unknownAttributes has a hint for each key that keeps a descriptor from being a request.
func unknownAttributes(list *policy.List, entries []limits.Entry) (hints []Hint) {
	var names []string
	for _, a := range list.Attributes {
		names = append(names, a.Name)
	}
	for _, e := range entries {
		if list.Declares(e.Key) {
			continue
		}
		fix := spelling.Hint(e.Key, names)
		for _, a := range list.Attributes {
			if a.Kind == policy.Header && strings.EqualFold(a.Field, e.Key) {
				fix = "that header is the attribute " + a.Name
			}
		}
		hints = append(hints, Hint{Kind: Spelling, Text: fmt.Sprintf("the domain has no attribute %.80q; %s", e.Key, fix)})
	}
	return hints
}

// Clients is the hint for an operator whose entries no limit of a list is counted per. It says what they are counted per.
func Clients(list *policy.List, tables table.View, entries []limits.Entry) Hint {
	var ways []string
	for _, item := range list.Items {
		way := limits.FormatEntries([]limits.Entry{{Key: policy.LimitKey, Value: item.Name}})
		if len(item.Per) > 0 {
			way = strings.Join(item.Per, "=...,") + "=..."
		}
		if !item.Exempt() && !item.Limit.Unlimited && !slices.Contains(ways, way) {
			ways = append(ways, way)
		}
	}
	text := "give exactly what a limit is counted per: " + List(ways, " or ")
	for _, e := range list.Account(entries, tables).Attributes {
		if a := list.Attribute(e.Key); a.Kind == policy.Parent && !a.Secret && !slices.Contains(entries, e) {
			text += fmt.Sprintf("; this %s belongs to %s", a.Field, limits.FormatEntries([]limits.Entry{e}))
		}
	}
	return Hint{Kind: Choices, Text: text}
}
