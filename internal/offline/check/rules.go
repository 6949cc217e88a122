package check

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"envoy-rls/internal/config"
	"envoy-rls/internal/config/spelling"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/policy"
)

// Rules finds what is valid in a rule set but unlikely to be meant.
func Rules(rules *limits.RuleSet) config.Problems {
	var r report
	r.addAll(Series(rules), Sharing(rules))
	for _, d := range rules.Domains {
		if d.Empty() {
			r.Warnf(d.Source, "the domain %q has no descriptors, so no rule limits it", d.Name)
		}
		r.list(policy.Of(d))
		oneClient := map[*limits.Rule]bool{}
		r.siblings(d.Rules, oneClient)
		var all []*limits.Limit
		for rule := range limits.Walk(d.Rules) {
			r.siblings(rule.Children, oneClient)
			r.literalValues(rule)
			r.listOrder(rule)
			all = append(all, rule.Limits...)
		}
		named := map[string]bool{}
		for _, l := range all {
			named[l.Name] = true
		}
		for _, l := range all {
			r.cost(l)
			r.cooldown(l, oneClient)
			r.replaces(l, all, named)
		}
		r.sharedCounters(all)
		r.rivalPaths(d)
	}
	return r.Problems()
}

// siblings checks the rules of one level, and notes in oneClient those whose values are likely a client's each.
func (r *report) siblings(rules []*limits.Rule, oneClient map[*limits.Rule]bool) {
	var keys []string
	byKey := map[string][]*limits.Rule{}
	for _, rule := range rules {
		if byKey[rule.Key] == nil {
			keys = append(keys, rule.Key)
		}
		byKey[rule.Key] = append(byKey[rule.Key], rule)
	}
	for _, key := range keys {
		rivals := byKey[key]
		r.shadowed(rivals)
		r.useless(rivals)
		// A listed value beside a rule for all others is likely one client's.
		singledOut := slices.ContainsFunc(rivals, (*limits.Rule).Bare)
		for _, rule := range rivals {
			oneClient[rule] = singledOut || !exact(rule)
		}
	}
}

// exact reports whether a rule takes only the values that it lists.
func exact(r *limits.Rule) bool {
	return len(r.Values) > 0 && !slices.ContainsFunc(r.Values, isWildcard)
}

func isWildcard(value string) bool { return strings.Contains(value, "*") }

var looksLikeRegex = regexp.MustCompile(`^\^|^\.[*+]$|/\.[*+]|\\[dw]|\[(0-9|a-z|A-Z|\^/)`)

// literalValues finds a range or an expression that is written as a value, and so is compared letter by letter.
func (r *report) literalValues(rule *limits.Rule) {
	for _, value := range rule.Values {
		if _, err := netip.ParsePrefix(value); err == nil && rule.Key == "remote_address" {
			r.Warnf(rule.Source, "the value %q is compared as text, and no address equals it; write it as cidr", value)
		} else if looksLikeRegex.MatchString(value) {
			r.Warnf(rule.Source, "the value %q is compared as text, in which only * is special; write it as regex", value)
		}
	}
}

func (r *report) cost(l *limits.Limit) {
	if !l.Unlimited && l.Amount > 0 && l.Cost > l.Capacity() {
		r.Warnf(l.Source, "%s refuses every call: its cost is %d, and it never holds more than %d", l.Label(), l.Cost, l.Capacity())
	}
}

func (r *report) replaces(l *limits.Limit, all []*limits.Limit, named map[string]bool) {
	for _, name := range l.Replaces {
		if named[name] {
			continue
		}
		fix := "give that name to the limit that it should replace"
		if r.maySearch() {
			if meant, ok := spelling.Closest(name, namesBeside(l, all)); ok {
				fix = fmt.Sprintf("did you mean %q?", meant)
			}
		}
		r.Warnf(l.Source, "%s replaces %q, but no limit of the domain has that name; %s", l.Label(), name, fix)
	}
}

func namesBeside(l *limits.Limit, all []*limits.Limit) (names []string) {
	for _, other := range all {
		if other != l && other.Name != "" {
			names = append(names, other.Name)
		}
	}
	return names
}
