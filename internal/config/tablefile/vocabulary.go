package tablefile

import (
	"maps"
	"slices"
	"strings"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/policy"
)

// vocabulary is what rules take from one table.
type vocabulary struct {
	groups map[string][]string      // by group, which is empty for any, the columns in lower case
	lowest map[string]*limits.Limit // by column, the limit whose algorithm has the lowest bound on amounts

	byAddress, byOther bool // what rules look up in it
}

// addressKeys are those under which Envoy's own actions send an address.
var addressKeys = []string{"remote_address", "masked_remote_address"}

func vocabularyOf(rules *limits.RuleSet, name string) *vocabulary {
	v := &vocabulary{groups: map[string][]string{}, lowest: map[string]*limits.Limit{}}
	for _, d := range rules.Domains {
		v.addTree(d.Rules, name)
		if list := policy.Of(d); list != nil {
			v.addList(list, name)
		}
	}
	return v
}

func (v *vocabulary) addTree(rules []*limits.Rule, name string) {
	for rule := range limits.Walk(rules) {
		if rule.Table != name {
			continue
		}
		v.addLookup(rule.Group, slices.Contains(addressKeys, rule.Key))
		for below := range limits.Walk([]*limits.Rule{rule}) {
			for _, l := range below.Limits {
				v.addColumn(rule.Group, l.Name, l)
			}
		}
	}
}

func (v *vocabulary) addList(list *policy.List, name string) {
	address := policy.Address.String()
	for _, a := range list.Attributes {
		if a.Used() && a.Table == name {
			v.addLookup("", a.Field == address)
		}
	}
	for _, item := range list.Items {
		for _, c := range slices.Concat(item.When, item.Unless) {
			if c.Table == name {
				v.addLookup(c.Group, c.Attribute == address)
			}
			if c.Table == name && slices.Contains(item.When, c) && !item.Exempt() {
				v.addColumn(c.Group, item.Name, item.Limit)
			}
		}
	}
}

func (v *vocabulary) addLookup(group string, byAddress bool) {
	if _, known := v.groups[group]; !known {
		v.groups[group] = nil
	}
	v.byAddress = v.byAddress || byAddress
	v.byOther = v.byOther || !byAddress
}

func (v *vocabulary) addColumn(group, name string, l *limits.Limit) {
	if name == "" || l.Unlimited {
		return
	}
	name = strings.ToLower(name)
	v.groups[group] = append(v.groups[group], name)
	if v.lowest[name] == nil || mostOf(l) < mostOf(v.lowest[name]) {
		v.lowest[name] = l
	}
}

func mostOf(l *limits.Limit) uint64 { return l.Algorithm.Traits().MaxAmount }

func (v *vocabulary) unused() bool { return len(v.groups) == 0 }

func (v *vocabulary) onlyAddresses() bool { return v.byAddress && !v.byOther }

// columns are sorted.
func (v *vocabulary) columns() []string { return slices.Sorted(maps.Keys(v.lowest)) }
