package engine

import (
	"slices"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/store"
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
	Descriptor int           // position in the call
	Limit      *limits.Limit // with any row or override applied

	group      store.Group // of a limit that an override has added, and of its origin
	lifted     bool        // by an override
	ifReserved bool        // it applies only to end a reservation, if there is one
	unread     bool        // a table that is unread might have chosen another limit, so the store is not asked
	unrecorded bool        // or even another counter, so the store never hears of it
}

func (p *policy) match(m *memory, call *limits.Call, now time.Time) matched {
	domain, tables := p.rules.Domain(call.Domain), p.tables.At(now)
	m.statuses, m.applied = m.statuses[:0], m.applied[:0]
	settles := false
	for i := range call.Descriptors {
		d := &call.Descriptors[i]
		status, found := limitsOf(domain, tables, d)
		m.statuses = append(m.statuses, status)
		for _, l := range found {
			m.applied = append(m.applied, applied{Descriptor: i, Limit: l, unread: status.Unread, unrecorded: d.Match != nil && d.Match.UnknownCounter})
		}
		settles = settles || d.Phase == limits.Settle
	}
	all := matched{rules: p.rules, domain: domain, statuses: m.statuses, applied: withoutWaived(m.applied, m.statuses)}
	if len(p.overrides) > 0 {
		all.applied = p.index.apply(all.applied, call, now)
	}
	for _, a := range all.applied {
		if status := &m.statuses[a.Descriptor]; a.counts() {
			status.Match = Limited
		} else if status.Match != Limited {
			status.Match = Unlimited
		}
	}
	if settles {
		all.reachReserves(call)
	}
	if p.topUps != nil || domain.HasTables() {
		p.bill(all, call, now)
	}
	return all
}

func (a *applied) counts() bool { return !a.Limit.Unlimited && !a.lifted }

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
		for _, name := range a.Limit.Replaces {
			if replaced == nil {
				replaced = map[string]bool{}
			}
			replaced[name] = true
		}
	}
	return slices.DeleteFunc(all, func(a applied) bool { return !a.Limit.Unlimited && (a.Limit.Cost == 0 || replaced[a.Limit.Name]) })
}

// quotaIsSure reports whether some quota has room whatever the counters say: one that is not enforced or that an override
// has lifted, with none in its group that is enforced; or, when all descriptors are quotas, one that no limit applies to.
func (m matched) quotaIsSure(call *limits.Call, allQuotas bool) bool {
	isQuota := func(a *applied) bool { return (allQuotas || a.Limit.Quota) && !a.Limit.Unlimited }
	binds := func(a *applied) bool { return isQuota(a) && a.Limit.Enforced() && !a.lifted }
	bound := func(descriptor int) bool {
		group := call.Descriptors[descriptor].Group
		return group != 0 && slices.ContainsFunc(m.applied, func(a applied) bool { return binds(&a) && call.Descriptors[a.Descriptor].Group == group })
	}
	for i := range m.applied {
		if a := &m.applied[i]; isQuota(a) && !binds(a) && !bound(a.Descriptor) {
			return true
		}
	}
	for i := 0; allQuotas && i < len(m.statuses); i++ {
		if match := m.statuses[i].Match; (match == Unmatched || match == Skipped) && !bound(i) {
			return true
		}
	}
	return false
}

// settingsOf returns the settings of the file that a limit is from.
func settingsOf(domain *limits.Domain, l *limits.Limit) *limits.Settings {
	if l.Rule == nil {
		return &domain.Settings
	}
	return &l.Rule.Settings
}
