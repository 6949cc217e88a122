package series

import (
	"slices"
	"strings"

	"envoy-rls/internal/limits"
)

// How many limits, and how many domains, get series of their own among the service's metrics.
const MaxLimits, MaxDomains = 1000, 1000

// Overflow stands in for the names of whatever is past a cap.
const Overflow = "_overflow"

// CountLimits is the [Options.Size] of a table whose positions are [limits.Limit.Index].
func CountLimits(rules *limits.RuleSet) int { return len(rules.Limits) }

// LimitsBy returns the [Options.Positions] of such a table.
func LimitsBy[K comparable](key func(domain string, l *limits.Limit) K) func(*limits.RuleSet) map[K]int {
	return func(rules *limits.RuleSet) map[K]int {
		positions := make(map[K]int, len(rules.Limits))
		for _, d := range rules.Domains {
			for rule := range d.AllRules() {
				for _, l := range rule.Limits {
					positions[key(d.Name, l)] = l.Index
				}
			}
		}
		return positions
	}
}

// DomainsBy returns the options of a table of [MaxDomains] domains, whose positions are those of [DomainAt].
func DomainsBy(rules func() *limits.RuleSet, key func(name string) string) Options[string] {
	return Options[string]{
		Rules: rules, Max: MaxDomains, Overflow: Overflow,
		Size: func(s *limits.RuleSet) int { return len(s.Domains) },
		Positions: func(s *limits.RuleSet) map[string]int {
			positions := make(map[string]int, len(s.Domains))
			for i, d := range s.Domains {
				positions[key(d.Name)] = i
			}
			return positions
		},
	}
}

// DomainAt returns the position of one of the rules' domains.
func DomainAt(rules *limits.RuleSet, domain *limits.Domain) int {
	position, _ := slices.BinarySearchFunc(rules.Domains, domain.Name, func(d *limits.Domain, name string) int {
		return strings.Compare(d.Name, name)
	})
	return position
}
