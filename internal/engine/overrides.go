package engine

import (
	"cmp"
	"slices"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/store"
)

// Override is an operator's temporary change to the limits of one descriptor.
//
// A counter can have only one size. So where descriptors share one, a greater amount is a raise of the counter, for all
// of them. A lower amount, 0 and Unlimited stay with the one descriptor.
type Override struct {
	Descriptor limits.DescriptorID
	Limit      string // the name of the limit that it changes; empty for all of the descriptor's
	Amount     uint64 // a burst changes in proportion
	Unlimited  bool
	Until      time.Time
	Sequence   uint64 // of two that apply, the greater wins; of equals, one that names its limit

	// The counter that it raises is found from the descriptor and the rules in force. Where the descriptor's values
	// are not known, it is the one that [Raises] gave when the override was made.
	Domain  string
	Entries []limits.Entry
	Raises  []limits.CounterID
}

func (o *Override) changes(l *limits.Limit) bool { return o.Limit == "" || o.Limit == l.Name }

// Raises returns the shared counters that an override raises, each with the limits of those who share it.
func Raises(rules *limits.RuleSet, tables table.View, o *Override) map[limits.CounterID][]*limits.Limit {
	domain := rules.Domain(o.Domain)
	if domain == nil || o.Unlimited {
		return nil
	}
	rule := domain.Match(o.Entries, tables)
	if rule == nil {
		return nil
	}
	raised := map[limits.CounterID][]*limits.Limit{}
	for _, l := range rule.LimitsFor(o.Entries, tables) {
		if o.changes(l) && l.Amount > 0 && o.Amount > l.Amount && l.Shared() {
			raised[l.Counter(o.Domain, o.Entries)] = domain.Sharers(l, o.Entries, tables)
		}
	}
	return raised
}

// overrideIndex finds a call's overrides. Each list has the one that wins first.
type overrideIndex struct {
	byDescriptor map[limits.DescriptorID][]*Override
	byCounter    map[limits.CounterID][]*Override // the raises

	hangsOnExpiry bool // some override's descriptor has a value with a row that expires
}

func indexOverrides(rules *limits.RuleSet, tables table.View, overrides []Override) overrideIndex {
	index := overrideIndex{byDescriptor: map[limits.DescriptorID][]*Override{}, byCounter: map[limits.CounterID][]*Override{}}
	overrides = slices.SortedStableFunc(slices.Values(overrides), func(a, b Override) int {
		return cmp.Or(cmp.Compare(b.Sequence, a.Sequence), cmp.Compare(b.Limit, a.Limit), cmp.Compare(b.Amount, a.Amount))
	})
	for i := range overrides {
		o := &overrides[i]
		index.byDescriptor[o.Descriptor] = append(index.byDescriptor[o.Descriptor], o)
		if o.Entries == nil {
			for _, counter := range o.Raises {
				index.byCounter[counter] = append(index.byCounter[counter], o)
			}
		}
		for counter := range Raises(rules, tables, o) {
			index.byCounter[counter] = append(index.byCounter[counter], o)
		}
		index.hangsOnExpiry = index.hangsOnExpiry || anyRowExpires(tables, o.Entries)
	}
	return index
}

func anyRowExpires(tables table.View, entries []limits.Entry) bool {
	for _, t := range tables.All {
		for _, e := range entries {
			if row, _ := t.Find(e.Value, tables.Now); !row.Expires.IsZero() {
				return true
			}
		}
	}
	return false
}

// apply returns a call's limits as the overrides make them. A lower amount on a shared counter adds one, after its origin.
func (x overrideIndex) apply(all []applied, call *limits.Call, now time.Time) []applied {
	for i := 0; i < len(all); i++ {
		a := &all[i]
		if a.Limit.Unlimited {
			continue
		}
		if part := x.change(a, call.Domain, &call.Descriptors[a.Descriptor], now); part != nil {
			a.group = store.Group(limits.MaxDescriptors + 1 + i) // past those that descriptors can have
			added := *a
			added.Limit = part
			i++
			all = slices.Insert(all, i, added)
		}
	}
	return all
}

// change applies the overrides to one limit of a descriptor, and returns any that they add.
func (x overrideIndex) change(a *applied, domain string, d *limits.Descriptor, now time.Time) (added *limits.Limit) {
	l := a.Limit
	own := first(x.byDescriptor[d.ID(domain)], now, func(o *Override) bool { return o.changes(l) })
	shared := l.Shared() && l.Amount > 0
	if shared {
		if raise := first(x.byCounter[l.Counter(domain, d.Entries)], now, func(o *Override) bool { return o.Amount > l.Amount }); raise != nil {
			a.Limit = l.Overridden(raise.Amount)
		}
	}
	switch {
	case own == nil:
	case own.Unlimited:
		a.lifted = true
	case own.Amount == 0:
		if d.Phase != limits.Settle { // A settle ends what began before the block.
			a.Limit, a.unread = l.Overridden(0), false
		}
	case l.Amount == 0 && l.Pooled():
		a.Limit = l.PrivatePart(own.Amount)
	case !shared, own.Amount >= l.Amount && a.Limit == l:
		a.Limit = l.Overridden(own.Amount)
	case own.Amount <= l.Amount:
		a.Limit, added = a.Limit.Lowered(own.Amount)
	}
	return added
}

// first returns the first override that is wanted and has not lapsed, or nil.
func first(overrides []*Override, now time.Time, wanted func(*Override) bool) *Override {
	for _, o := range overrides {
		if now.Before(o.Until) && wanted(o) {
			return o
		}
	}
	return nil
}
