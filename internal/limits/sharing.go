package limits

import (
	"slices"
	"strings"

	"envoy-rls/internal/limits/table"
)

// Descriptors share a counter in two ways. One rule may count many of them together, by share_threshold or by leaving an
// entry out of count_by: its limit is pooled. And count_by may give the limits of several rules the same counters: those
// limits are peers.

// Pooled reports whether the limit's own rule counts different descriptors on one counter.
func (l *Limit) Pooled() bool {
	entry := 0
	for r := l.Rule; r != nil; r = r.Parent {
		entry++
	}
	for r := l.Rule; r != nil; r = r.Parent {
		oneValue := len(r.Values) == 1 && !strings.Contains(r.Values[0], "*")
		if entry--; !oneValue && (r.Shared || !l.CountsEntry(entry)) {
			return true
		}
	}
	return false
}

// Shared reports whether different descriptors may count on one of the limit's counters.
func (l *Limit) Shared() bool { return !l.Private() && (l.peers != nil || l.Pooled()) }

// Pattern shows which descriptors count on the counter that l keeps for these entries: the entries that pick the counter,
// and in place of each of the others what its rule selects, such as "tenant=acme,path=/reports*".
func (l *Limit) Pattern(entries []Entry) string {
	if l.Listed() {
		return FormatEntries(entries)
	}
	var texts []string
	for i, r := range l.Rule.Chain() {
		switch counted := l.CountsEntry(i); {
		case counted && !r.Shared:
			texts = append(texts, FormatEntries(entries[i:i+1]))
		case r.Bare(), !counted && l.peers != nil:
			texts = append(texts, quote(r.Key)+"=*")
		default:
			texts = append(texts, r.Selector())
		}
	}
	return strings.Join(texts, ",")
}

// purpose is what an override has made a copy of a limit for, where its counter is shared.
type purpose uint8

const (
	privatePart purpose = iota + 1
	sparingOthers
)

// PrivatePart returns the limit that holds one descriptor to an operator's amount of its own, on a counter of its own, where
// l's counter is shared.
func (l *Limit) PrivatePart(amount uint64) *Limit {
	part := l.Overridden(amount)
	part.purpose, part.moved = privatePart, false
	return part
}

// Private reports whether the limit is a [Limit.PrivatePart].
func (l *Limit) Private() bool { return l.purpose == privatePart }

// SparesOthers reports whether a refusal must cost the others on the counter nothing: it is not charged, and is no offence.
func (l *Limit) SparesOthers() bool { return l.purpose == sparingOthers }

// Lowered returns the two limits that a descriptor must meet whose amount is lower than its shared counter's: that counter,
// and its own part of it.
func (l *Limit) Lowered(amount uint64) (shared, part *Limit) {
	part = l.PrivatePart(amount)
	part.Cooldown, part.Escalation, part.NotifyAt, part.Retain = 0, nil, nil, 0

	shared = new(*l)
	switch traits := l.Algorithm.Traits(); {
	case l.Uncapped: // Its group must count as a whole, so it is enforced too, at an amount that nobody meets.
		shared = l.Overridden(l.Amount)
	case l.Pooled(), traits.Holds:
	// The counter is shared only between this client's plans, so its usage counts against the lower amount too.
	case traits.Burst: // The others refill it at their own rate.
		shared = l.Overridden(l.Amount)
		shared.Burst = part.Capacity()
	default:
		shared = l.Overridden(amount)
	}
	shared.purpose = sparingOthers
	return shared, part
}

// Sharers returns the limits under which other descriptors count on the counter that l keeps for these entries. l itself
// comes first, if it is pooled.
func (d *Domain) Sharers(l *Limit, entries []Entry, tables table.View) (sharers []*Limit) {
	if l.Pooled() {
		sharers = append(sharers, l)
	}
	if l.peers == nil {
		return sharers
	}
	for _, peer := range *l.peers {
		if peer != l && d.takesCounted(peer, l, entries, tables) {
			sharers = append(sharers, peer)
		}
	}
	return sharers
}

// takesCounted reports whether peer's rules match the values by which l counts these entries.
func (d *Domain) takesCounted(peer, l *Limit, entries []Entry, tables table.View) bool {
	chain := peer.Rule.Chain()
	for i, c := range peer.counted {
		if rule := chain[c.entry]; c.pattern == "" && d.Next(rule.Parent, entries[l.counted[i].entry], tables) != rule {
			return false
		}
	}
	return true
}

// linkPeers finds the peers among a domain's limits. A shadow limit never counts with an enforced one, whose usage it
// would add to.
func linkPeers(all []*Limit) {
	if !slices.ContainsFunc(all, hasCountBy) {
		return
	}
	for _, group := range groupByCounters(all) {
		enforced := slices.DeleteFunc(slices.Clone(group), func(l *Limit) bool { return l.Shadow })
		enforcedCountBy := slices.ContainsFunc(enforced, hasCountBy)
		for _, l := range group {
			if l.Shadow && (enforcedCountBy || len(enforced) > 0 && hasCountBy(l)) {
				l.identity = string(appendField([]byte(l.identity), "shadow"))
			}
		}
	}
	for _, group := range groupByCounters(all) {
		if len(group) > 1 && slices.ContainsFunc(group, hasCountBy) {
			for _, l := range group {
				l.peers = &group
			}
		}
	}
}

func hasCountBy(l *Limit) bool { return l.CountBy != nil }

// groupByCounters groups the limits that have the same counters, given the same values.
func groupByCounters(all []*Limit) map[CounterID][]*Limit {
	groups := map[CounterID][]*Limit{}
	for _, l := range all {
		if l.Unlimited {
			continue
		}
		id := l.Counter("", l.Rule.keys())
		groups[id] = append(groups[id], l)
	}
	return groups
}

// keys returns entries that lead to the rule, without values.
func (r *Rule) keys() (entries []Entry) {
	for _, step := range r.Chain() {
		entries = append(entries, Entry{Key: step.Key})
	}
	return entries
}
