package engine

import (
	"slices"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
)

// policy is the rules, tables and overrides in force. It never changes, so a call sees one policy from start to end.
type policy struct {
	rules     *limits.RuleSet
	tables    table.Set
	overrides []Override
	topUps    TopUps // nil if there are none
	index     overrideIndex
	indexedAt time.Time // for which instant the index was made; it matters only where rows expire
	paths     *pathIndex
}

func (p *policy) withRules(rules *limits.RuleSet) *policy {
	next := *p
	next.rules, next.paths = rules, new(pathIndex)
	return next.withOverrides(p.overrides)
}

func (p *policy) withOverrides(overrides []Override) *policy {
	next := *p
	next.overrides, next.index = overrides, indexOverrides(p.rules, p.tables.At(p.indexedAt), overrides)
	return &next
}

func (p *policy) withTables(tables table.Set, now time.Time) *policy {
	next := *p
	next.tables, next.indexedAt = tables, now
	return next.withOverrides(p.overrides)
}

// stale reports whether the index of overrides is due to be made again. Which shared counter an override raises depends
// on its descriptor's rows, and so changes when one of them expires.
func (p *policy) stale(now time.Time) bool {
	return p.index.hangsOnExpiry && now.Sub(p.indexedAt).Abs() >= time.Second
}

// counting returns the policy without the overrides that lift or block a limit, and so use no counter.
func (p *policy) counting() *policy {
	return p.withOverrides(slices.DeleteFunc(slices.Clone(p.overrides), func(o Override) bool { return o.Unlimited || o.Amount == 0 }))
}
