package policy

import (
	"fmt"
	"slices"
	"strings"

	"envoy-rls/internal/limits"
)

// Terms implements [limits.List].
func (l *List) Terms(rule *limits.Rule) limits.Terms {
	it := l.byRule[rule]
	terms := limits.Terms{When: it.When.inFull(), Unless: it.Unless.inFull(), ChargeOn: it.Charging.ShowStatuses()}
	if !it.Exempt() {
		terms.Cost, terms.Estimate = it.Charging.Cost.String(), it.Charging.Cost.Estimate
	}
	var matched []*Attribute
	for _, c := range slices.Concat(it.When, it.Unless) {
		matched = append(matched, c.attribute)
	}
	terms.Matched, terms.Counted = declarations(matched), declarations(it.per)
	return terms
}

// inFull is like String, but leaves nothing out and does not depend on the order of anything.
func (cs Conditions) inFull() string {
	texts := make([]string, len(cs))
	for i, c := range cs {
		choices := slices.Clone(c.asRule().ShownAll(c.Texts))
		for _, p := range c.Ranges {
			choices = append(choices, p.String())
		}
		slices.Sort(choices)
		texts[i] = c.Attribute + "=" + strings.Join(choices, "|")
		if len(choices) == 0 {
			texts[i] = c.String()
		}
	}
	slices.Sort(texts)
	return strings.Join(texts, ",")
}

func declarations(attributes []*Attribute) string {
	var texts []string
	for _, a := range attributes {
		if source := a.origin(); source != "" {
			texts = append(texts, a.Name+": "+source)
		}
	}
	slices.Sort(texts)
	return strings.Join(slices.Compact(texts), ", ")
}

// origin says where an attribute's values come from, unless that is built in.
func (a *Attribute) origin() string {
	switch {
	case a.Kind == Parent:
		return fmt.Sprintf("%s %s (%s) in %s", a.Kind, a.Field, a.child.origin(), a.Table)
	case a.Kind == Metadata:
		return fmt.Sprint(a.Kind, " ", a.Metadata)
	case a.Field != "":
		return fmt.Sprint(a.Kind, " ", a.Field)
	case a.Kind == Address && a.IPv6Prefix != DefaultIPv6Prefix:
		return fmt.Sprint("ipv6_prefix ", a.IPv6Prefix)
	default:
		return ""
	}
}

// ShowStatuses gives "401, 5xx", or nothing if all statuses count.
func (c *Charging) ShowStatuses() string {
	texts := make([]string, len(c.Statuses))
	for i, s := range c.Statuses {
		texts[i] = fmt.Sprint(s.First)
		if s.Last > s.First {
			texts[i] = texts[i][:1] + "xx"
		}
	}
	return strings.Join(texts, ", ")
}

// String shows the cost without its estimate.
func (c *Cost) String() string {
	switch c.Kind {
	case HeaderCost:
		return "the response header " + c.Header
	case TokenCost:
		return fmt.Sprintf("tokens (input %d, output %d, cached %d)", c.Prices.Input, c.Prices.Output, c.Prices.Cached)
	default:
		return fmt.Sprint(c.Fixed)
	}
}
