package check

import (
	"fmt"
	"slices"
	"strings"

	"envoy-rls/internal/config"
	"envoy-rls/internal/limits"
)

// Sharing warns of limits that share a counter under different names. A name is no part of a counter's identity, which
// whoever gave two has likely overlooked. The service logs this at each load too.
func Sharing(rules *limits.RuleSet) config.Problems {
	var r report
	for _, d := range rules.Domains {
		var all []*limits.Limit
		for rule := range limits.Walk(d.Rules) {
			all = append(all, rule.Limits...)
		}
		if slices.ContainsFunc(all, func(l *limits.Limit) bool { return l.CountBy != nil }) {
			r.sharedUnderTwoNames(all)
		}
	}
	return r.Problems()
}

// sharer is a limit, with the rules whose values pick its counter.
type sharer struct {
	*limits.Limit
	counted []*limits.Rule
}

func (r *report) sharedUnderTwoNames(all []*limits.Limit) {
	firstAlike := map[limits.CounterID]sharer{} // of those whose counted entries are selected alike
	byKeys := map[limits.CounterID][]sharer{}   // the first few that count by the same keys
	for _, l := range all {
		if l.Unlimited {
			continue
		}
		s := sharer{l, countedRules(l)}
		alike, keys := typicalCounter(l), l.Counter("", keysOnly(l.Rule))
		if firstAlike[alike].Limit == nil {
			firstAlike[alike] = s
		}
		if first := firstAlike[alike]; s.sharesUnderAnotherName(first) {
			r.warnOfSharing(l, first.Limit)
		} else if i := slices.IndexFunc(byKeys[keys], s.sharesUnderAnotherName); i >= 0 {
			r.warnOfSharing(l, byKeys[keys][i].Limit)
		}
		if len(byKeys[keys]) < maxRivals {
			byKeys[keys] = append(byKeys[keys], s)
		}
	}
}

func countedRules(l *limits.Limit) (counted []*limits.Rule) {
	chain := l.Rule.Chain()
	if l.CountBy == nil {
		return chain
	}
	for _, key := range l.CountBy {
		for _, rule := range chain {
			if rule.Key == key {
				counted = append(counted, rule)
			}
		}
	}
	return counted
}

// sharesUnderAnotherName is for limits that count by the same keys.
func (s sharer) sharesUnderAnotherName(other sharer) bool {
	return s.Name != other.Name && (s.CountBy != nil || other.CountBy != nil) && slices.EqualFunc(s.counted, other.counted, mayTakeOneValue)
}

func mayTakeOneValue(a, b *limits.Rule) bool {
	switch {
	case a == b:
		return true
	case a.Parent == b.Parent: // A value goes to only one of them.
		return false
	case exact(a) && exact(b):
		return slices.ContainsFunc(a.Values, func(v string) bool { return slices.Contains(b.Values, v) })
	}
	return true
}

func (r *report) warnOfSharing(l, earlier *limits.Limit) {
	fix := partingFix(l, earlier)
	if fix == "" {
		fix = partingFix(earlier, l)
	}
	if fix == "" {
		fix = "remove count_by"
	}
	r.Warnf(l.Source, "%s and %s share a counter, though their names differ, so each is used up by the other's calls; "+
		"to part them, %s. If they are meant to share, give them one name", describe(l), describe(earlier), fix)
}

func describe(l *limits.Limit) string {
	if l.Name == "" {
		return fmt.Sprintf("the limit of %s (%s, %s)", l.Rule.Path, budget(l), l.Source)
	}
	return fmt.Sprintf("%q of %s (%s, %s)", l.Name, l.Rule.Path, budget(l), l.Source)
}

// partingFix adds a key to l's count_by: one of a rule that is not above the other limit too. There may be none.
func partingFix(l, other *limits.Limit) string {
	for _, rule := range l.Rule.Chain() {
		if !l.CountsBy(rule.Key) && !slices.Contains(other.Rule.Chain(), rule) {
			keys := append(slices.Clip(l.CountBy), rule.Key)
			return fmt.Sprintf("write count_by: [%s] at %s", strings.Join(keys, ", "), l.Source)
		}
	}
	return ""
}
