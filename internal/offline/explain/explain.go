// Package explain says which rules and limits a call's descriptors meet or, where they meet none, what came close.
//
// Whether something matches is always the production matcher's answer. The package touches no live counter, and knows
// nothing of files, terminals or HTTP.
package explain

import (
	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
	"envoy-rls/internal/policy"
)

// Explanation is what the rules make of one call. Its texts hold users' bytes: escape them for the page or terminal.
type Explanation struct {
	Domain      string       `json:"domain"`
	Matched     bool         `json:"matched"`         // every descriptor ends at a rule that limits or exempts it
	Hints       []Hint       `json:"hints,omitempty"` // only for a domain that has no rules
	Descriptors []Descriptor `json:"descriptors"`
}

// Descriptor is what the rules make of one descriptor.
type Descriptor struct {
	Descriptor string  `json:"descriptor"`
	Outcome    string  `json:"outcome"`              // a [engine.Match]
	Phase      string  `json:"phase,omitempty"`      // a [limits.Phase], if its last entry gives it one
	Steps      []Step  `json:"steps"`                // one for each entry that matched
	StoppedAt  string  `json:"stopped_at,omitempty"` // the next entry, which did not
	Limits     []Limit `json:"limits,omitempty"`
	Hints      []Hint  `json:"hints,omitempty"` // best first

	// Of a request to a domain with a `limits:` list.
	Attributes     string `json:"attributes,omitempty"` // as the items see them
	Exemptions     []Item `json:"exemptions,omitempty"`
	PassedOver     []Item `json:"passed_over,omitempty"`
	MorePassedOver int    `json:"more_passed_over,omitempty"`
}

// Step is an entry and the rule that took it.
type Step struct {
	Entry  string `json:"entry"`
	Rule   string `json:"rule"`
	Source string `json:"source"`
	Row    string `json:"row,omitempty"` // under a rule with a table, what its row says
}

// Call explains a call that has these descriptors.
func Call(rules *limits.RuleSet, tables table.View, domain string, descriptors ...[]limits.Entry) Explanation {
	d := rules.Domain(domain)
	call := &limits.Call{Domain: domain} // of those that go to the tree
	for _, entries := range descriptors {
		if !isRequest(d, entries) {
			call.Descriptors = append(call.Descriptors, limits.Descriptor{Entries: entries})
		}
	}
	verdict := engine.Preview(rules, tables, call)

	e := Explanation{Domain: domain, Matched: true, Descriptors: []Descriptor{}}
	if d == nil {
		e.Hints = []Hint{UnknownDomain(rules, domain)}
	}
	statuses := verdict.Statuses
	for _, entries := range descriptors {
		var described Descriptor
		if isRequest(d, entries) {
			described = describeRequest(policy.Of(d), tables, entries)
			e.Matched = e.Matched && described.Outcome != engine.Skipped.String()
		} else {
			described = describe(verdict, tables, &statuses[0], entries)
			e.Matched, statuses = e.Matched && statuses[0].Match != engine.Unmatched, statuses[1:]
		}
		described.Descriptor = limits.FormatEntries(entries)
		e.Descriptors = append(e.Descriptors, described)
	}
	return e
}

func isRequest(d *limits.Domain, entries []limits.Entry) bool {
	return d.FormOf(new(d.Phased(limits.Descriptor{Entries: entries}))) != limits.Ordered
}

func describe(v *engine.Verdict, tables table.View, status *engine.Status, entries []limits.Entry) Descriptor {
	d := Descriptor{Outcome: status.Match.String(), Steps: []Step{}}
	if v.Domain == nil {
		return d
	}
	phased := v.Domain.Phased(limits.Descriptor{Entries: entries})
	d.Phase, entries = phased.Phase.String(), phased.Entries
	last, depth := v.Domain.Follow(entries, tables)
	for i, rule := range last.Chain() {
		step := Step{Entry: limits.FormatEntries(entries[i : i+1]), Rule: rule.Selector(), Source: rule.Source.String()}
		if row, ok := tables.Find(rule.Table, entries[i].Value); ok {
			step.Row = row.Value + ": " + row.Terms()
		}
		d.Steps = append(d.Steps, step)
	}
	if depth < len(entries) {
		d.StoppedAt = limits.FormatEntries(entries[depth : depth+1])
	}
	if status.Rule != nil && !status.Unread {
		for _, l := range status.Rule.LimitsFor(entries, tables) {
			d.Limits = append(d.Limits, describeLimit(v, status, l, phased))
		}
	}
	d.Hints = Hints(v.Domain, tables, entries)
	return d
}
