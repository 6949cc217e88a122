package desc

import (
	"slices"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/secret"
	"envoy-rls/internal/limits/table"
)

// Viewer describes descriptors. The zero value knows no rules, and masks the keys that are named like credentials.
type Viewer struct {
	InForce InForce
	Hide    bool // leave all values out
}

// InForce gives the rules that say what is secret, and the tables with which a mask is made to lead to its counters.
type InForce func() (*limits.RuleSet, table.View)

// Showing returns the viewer for one who has named the values, and from whom they need not be hidden.
func (v Viewer) Showing() Viewer { return Viewer{InForce: v.InForce} }

func (v Viewer) domain(name string) (*limits.Domain, table.View) {
	if v.InForce == nil {
		return nil, table.View{}
	}
	rules, tables := v.InForce()
	return rules.Domain(name), tables
}

// entries returns a descriptor's entries as they may be shown.
func (v Viewer) entries(domain string, d *limits.Descriptor) []limits.Entry {
	if !v.Hide {
		rules, tables := v.domain(domain)
		return rules.Masked(d, tables)
	}
	hidden := slices.Clone(d.Entries)
	for i := range hidden {
		hidden[i].Value = Hidden
	}
	return hidden
}

// Of describes d.
func (v Viewer) Of(domain string, d *limits.Descriptor) Text {
	t := describe(domain, d, v.entries(domain, d))
	if v.Hide {
		t.Hidden, t.Args = true, ""
	}
	return t
}

// Whole describes d with its secrets. It is for a receiver that the operator has chosen, and not for showing or storing.
func Whole(domain string, d *limits.Descriptor) Text { return describe(domain, d, d.Entries) }

// Again masks the secrets in a text that was made without masks: by an earlier release, or before the rules said so.
func (v Viewer) Again(t Text) Text {
	var d limits.Descriptor
	d.Entries, _ = limits.ParseEntries(t.Descriptor) // If it is no descriptor, it has no entries.
	d.Limit, _ = ParseRate(t.OwnLimit)               // Most have none.
	rules, tables := v.domain(t.Domain)
	exposed := false
	for i, e := range d.Entries {
		if m, masked := secret.Parse(e.Value); masked {
			d.Entries[i].Value = m.StandIn()
		} else if e.Value != Hidden && rules.Hides(e) {
			exposed = true
		}
	}
	if !exposed {
		return t
	}
	d = rules.AsClient(d, tables)
	again := v.Showing().Of(t.Domain, &d)
	if t.Cut {
		again.Cut, again.Args = true, ""
	}
	return again
}

// Pattern is [limits.Limit.Pattern], made safe in the same way. It is empty if it would say no more than [Viewer.Of] does.
func (v Viewer) Pattern(l *limits.Limit, domain string, d *limits.Descriptor) string {
	entries := slices.Clone(v.entries(domain, d))
	for i, e := range entries {
		entries[i].Value = head(e.Value, MaxLength+1)
		if m, masked := secret.Parse(e.Value); masked && m.Locator != "" { // That differs between those who share the counter.
			m.Locator = ""
			entries[i].Value = m.String()
		}
	}
	if pattern := l.Pattern(entries); pattern != limits.FormatEntries(entries) {
		return new(Text).bound(Printable(pattern))
	}
	return ""
}
