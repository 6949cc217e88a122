package engine

import (
	"slices"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
)

// matched is what the rules, tables and overrides make of a call.
type matched struct {
	rules    *limits.RuleSet
	domain   *limits.Domain // nil if the rules have none of that name
	statuses []Status       // with only Match and Rule set
	applied  []applied      // in the order of the descriptors
}

// applied is one limit that one descriptor has to meet.
type applied struct {
	descriptor int
	limit      *limits.Limit // with the amount that its counter goes by
	named      namedUse
	unread     bool // a table that is unread would have chosen the limit, so this one only lends its failure mode

	// What an override does to this descriptor alone.
	lifted  bool
	blocked bool          // also by a row with an amount of 0
	apart   bool          // it has an amount in a pool that has none, and so a counter of its own
	lowered *limits.Limit // only on a shared counter; otherwise limit has the lower amount
}

func (p *policy) match(m *memory, call *limits.Call, now time.Time) matched {
	domain, tables := p.rules.Domain(call.Domain), p.tables.At(now)
	m.statuses, m.applied = m.statuses[:0], m.applied[:0]
	for i := range call.Descriptors {
		status, found := limitsOf(domain, tables, &call.Descriptors[i])
		m.statuses = append(m.statuses, status)
		for n, l := range found {
			a := applied{descriptor: i, limit: l, unread: status.Unread, blocked: l.Amount == 0 && l.SetBy() == limits.ByRow}
			if l.Rule != nil && !l.Listed() {
				a.named = p.named[l.Rule.Limits[n]]
			}
			m.applied = append(m.applied, a)
		}
	}
	all := withoutWaived(m.applied, m.statuses)
	for i, a := range all {
		if len(p.overrides) > 0 && !a.limit.Unlimited {
			all[i] = p.index.apply(a, call.Domain, call.Descriptors[a.descriptor].Entries, now)
		}
		if all[i].blocked && call.Descriptors[a.descriptor].Phase == limits.Settle { // It ends what began before the block.
			all[i] = a.unblocked()
		}
		if status := &m.statuses[a.descriptor]; all[i].counts() {
			status.Match = Limited
		} else if status.Match != Limited {
			status.Match = Unlimited
		}
	}
	return matched{rules: p.rules, domain: domain, statuses: m.statuses, applied: all}
}

// unblocked sets a row's amount of 0 aside, for an operation that must reach the counter all the same.
func (a *applied) unblocked() applied {
	open := *a
	if a.blocked {
		open.limit, open.blocked = a.limit.BeforeRow(), false
	}
	return open
}

func (a *applied) counts() bool { return !a.limit.Unlimited && !a.lifted }

func limitsOf(domain *limits.Domain, tables table.View, d *limits.Descriptor) (Status, []*limits.Limit) {
	if domain == nil {
		return Status{}, nil
	}
	if d.Match != nil {
		return matchedBy(d.Match, Skipped) // A request that no item takes is no mistake.
	}
	if d.Form == limits.Client && domain.List != nil {
		return matchedBy(domain.Client(d.Entries, tables), Unmatched)
	}
	if d.Limit.Unit != 0 {
		return Status{Match: Skipped}, []*limits.Limit{domain.DescriptorLimit(d)}
	}
	if rule := domain.Awaiting(d.Entries, tables); rule != nil {
		return Status{Match: Skipped, Rule: rule, Unread: true}, rule.Limits
	}
	switch rule := domain.Match(d.Entries, tables); {
	case rule != nil && rule.Exempt:
		return Status{Match: Exempt, Rule: rule}, nil
	case rule != nil && len(rule.Limits) > 0:
		return Status{Match: Skipped, Rule: rule}, rule.LimitsFor(d.Entries, tables)
	default:
		return Status{}, nil
	}
}

// matchedBy is [limitsOf] for what a list has matched.
func matchedBy(m *limits.Match, without Match) (Status, []*limits.Limit) {
	switch {
	case m.Rule == nil:
		return Status{Match: without}, nil
	case m.Rule.Exempt:
		return Status{Match: Exempt, Rule: m.Rule}, nil
	default:
		return Status{Match: Skipped, Rule: m.Rule, Unread: m.Unread}, m.Limits
	}
}

// withoutWaived drops the limits that this call does not have to meet.
func withoutWaived(all []applied, statuses []Status) []applied {
	// A list has already left out what its exemptions lift.
	if slices.ContainsFunc(statuses, func(s Status) bool { return s.Match == Exempt && !s.Rule.Listed }) {
		return nil
	}
	var replaced map[string]bool
	for _, a := range all {
		for _, name := range a.limit.Replaces {
			if replaced == nil {
				replaced = map[string]bool{}
			}
			replaced[name] = true
		}
	}
	return slices.DeleteFunc(all, func(a applied) bool { return !a.limit.Unlimited && (a.limit.Cost == 0 || replaced[a.limit.Name]) })
}

// mayHold reports whether a leaky bucket could delay the call's reply.
func (m matched) mayHold(call *limits.Call) bool {
	return slices.ContainsFunc(m.applied, func(a applied) bool {
		d := &call.Descriptors[a.descriptor]
		return a.counts() && a.limit.Algorithm.Traits().Holds && a.limit.Enforced() && !d.Reports() && call.CostOf(d) > 0
	})
}

// quotaIsSure reports whether some quota has room whatever the counters say: one that is not enforced, one that an override
// has lifted or, when all descriptors are quotas, one that no limit applies to.
func (m matched) quotaIsSure(allQuotas bool) bool {
	return slices.ContainsFunc(m.applied, func(a applied) bool {
		return (allQuotas || a.limit.Quota) && !a.limit.Unlimited && (!a.limit.Enforced() || a.lifted)
	}) || allQuotas && slices.ContainsFunc(m.statuses, func(s Status) bool { return s.Match == Unmatched || s.Match == Skipped })
}

// settingsOf returns the settings of the file that a limit is from.
func settingsOf(domain *limits.Domain, l *limits.Limit) *limits.Settings {
	if l.Rule == nil {
		return &domain.Settings
	}
	return &l.Rule.Settings
}
