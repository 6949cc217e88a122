package explain

import (
	"slices"
	"time"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/policy"
)

// Limit is a limit of the rule at which a descriptor ends, with every default filled in.
type Limit struct {
	Name      string `json:"name"` // its own, else its rule's path
	Source    string `json:"source"`
	Unlimited bool   `json:"unlimited,omitempty"`
	Waived    string `json:"waived,omitempty"` // why it does not apply to this call, if it does not
	*Budget          // nil if Unlimited
}

// Budget is how a limit counts.
type Budget struct {
	Rate        string   `json:"rate"`
	SetBy       string   `json:"set_by,omitempty"` // a [limits.Setter]
	Algorithm   string   `json:"algorithm"`
	Burst       uint64   `json:"burst,omitempty"`
	MaxWait     string   `json:"max_wait,omitempty"`
	Cooldown    string   `json:"cooldown,omitempty"`
	ForgetAfter string   `json:"forget_after,omitempty"`
	Lease       string   `json:"lease,omitempty"` // if the descriptor reserves or settles, or the limit is there for such
	TimeZone    string   `json:"time_zone,omitempty"`
	Cost        uint64   `json:"cost"`
	Charge      string   `json:"charge"`
	FailureMode string   `json:"failure_mode"`
	Shadow      bool     `json:"shadow_mode,omitempty"`
	Quota       bool     `json:"quota_mode,omitempty"`
	CountedBy   []string `json:"counted_by"` // the entries that pick the counter; a shared rule stands for its entry

	// Of an item of a list.
	ChargeOn string `json:"charge_on,omitempty"`
	CostFrom string `json:"cost_from,omitempty"` // if the response gives the cost
	Estimate uint64 `json:"estimate,omitempty"`
	Lacks    string `json:"lacks,omitempty"` // what it is per, if the request is counted by something else
}

func describeLimit(v *engine.Verdict, status *engine.Status, l *limits.Limit, descriptor limits.Descriptor) Limit {
	d := Limit{Name: l.Label(), Source: l.Source.String(), Unlimited: l.Unlimited}
	if l.Unlimited {
		return d
	}
	d.Budget = budgetOf(l, descriptor.Phase != 0)
	d.CountedBy = CountedBy(l, descriptor.Entries)
	switch {
	case slices.ContainsFunc(status.Outcomes, func(c engine.Outcome) bool { return c.Limit.Index == l.Index }):
	case l.Algorithm.Traits().Holds && descriptor.Phase == limits.Settle:
		d.Waived = "a leaky bucket has nothing to settle"
	default:
		d.Waived = whyWaived(v, l)
	}
	return d
}

func budgetOf(l *limits.Limit, reserves bool) *Budget {
	b := &Budget{
		Rate: l.Rate.String(), Algorithm: l.Algorithm.String(), Cooldown: l.Cooldowns(), Cost: l.Cost,
		Charge: l.Charge.String(), FailureMode: l.Rule.Settings.FailureMode.String(), SetBy: string(l.SetBy()),
		Shadow: l.Shadow, Quota: l.Quota, MaxWait: optional(l.MaxWait), ForgetAfter: optional(l.ForgetAfter()),
	}
	traits := l.Algorithm.Traits()
	if l.Uncapped {
		b.Rate = "unlimited, and counted by the " + l.Unit.String()
	} else if traits.Burst {
		b.Burst = l.Capacity()
	}
	if reserves {
		b.Charge = limits.ChargeAllowed.String()
	}
	if traits.Places || l.Lease != limits.DefaultLease || reserves && !traits.Holds {
		b.Lease = l.Lease.String()
	}
	if l.Zone != nil {
		b.TimeZone = l.Zone.String()
	}
	return b
}

func optional(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return d.String()
}

// CountedBy shows the entries that pick a limit's counter, where a shared rule stands for its entry. The limit must have a rule.
func CountedBy(l *limits.Limit, entries []limits.Entry) []string {
	counted := []string{}
	if l.Listed() {
		for i, e := range entries {
			if e.Key != policy.LimitKey {
				counted = append(counted, limits.FormatEntries(entries[i:i+1]))
			}
		}
		return counted
	}
	for i, rule := range l.Rule.Chain() {
		switch {
		case !l.CountsEntry(i):
		case rule.Shared:
			counted = append(counted, rule.Selector()+" (shared)")
		default:
			counted = append(counted, limits.FormatEntries(entries[i:i+1]))
		}
	}
	return counted
}

// whyWaived finds the cause for a limit that the engine left out of a call.
func whyWaived(v *engine.Verdict, l *limits.Limit) string {
	why := "its cost is 0"
	for _, status := range v.Statuses {
		if status.Match == engine.Exempt {
			return "the call is exempt by " + cite(status.Rule)
		}
		if status.Rule == nil {
			continue
		}
		for _, other := range status.Rule.Limits {
			if slices.Contains(other.Replaces, l.Name) {
				why = "replaced by " + other.Label() + " (" + other.Source.String() + ")"
			}
		}
	}
	return why
}

func cite(r *limits.Rule) string { return r.Path + " (" + r.Source.String() + ")" }
