package explain

import (
	"slices"
	"strings"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/secret"
	"envoy-rls/internal/limits/table"
)

// Pasted is [Call] for one descriptor in which an operator may have pasted masked secrets. They stay masked in the
// explanation, even where a rule or a table has the value.
func Pasted(rules *limits.RuleSet, tables table.View, domain string, pasted []limits.Entry) Explanation {
	entries := rules.Domain(domain).Unmasked(pasted, tables)
	e := Call(rules, tables, domain, entries)
	if slices.Equal(entries, pasted) {
		return e
	}
	var pairs []string
	for i, entry := range entries {
		if entry != pasted[i] {
			short := secret.Mask(entry.Value).Short()
			pairs = append(pairs,
				limits.FormatEntries(entries[i:i+1]), limits.FormatEntries([]limits.Entry{{Key: entry.Key, Value: short}}),
				entry.Value+": ", short+": ", "the row "+entry.Value+" ", "the row "+short+" ")
		}
	}
	d := &e.Descriptors[0]
	d.mask(strings.NewReplacer(pairs...))
	d.Descriptor = limits.FormatEntries(pasted)
	if d.Hints != nil { // They quote values in many ways.
		d.Hints = Call(rules, tables, domain, pasted).Descriptors[0].Hints
	}
	return e
}

func (d *Descriptor) mask(r *strings.Replacer) {
	texts := []*string{&d.StoppedAt, &d.Attributes}
	for i := range d.Steps {
		texts = append(texts, &d.Steps[i].Entry, &d.Steps[i].Row)
	}
	for i := range d.PassedOver {
		texts = append(texts, &d.PassedOver[i].Why)
	}
	for _, l := range d.Limits {
		for i := 0; l.Budget != nil && i < len(l.CountedBy); i++ {
			texts = append(texts, &l.CountedBy[i])
		}
	}
	for _, text := range texts {
		*text = r.Replace(*text)
	}
}
