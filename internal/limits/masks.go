package limits

import (
	"errors"
	"slices"
	"strings"

	"envoy-rls/internal/limits/secret"
	"envoy-rls/internal/limits/table"
)

// A masked secret must lead an operator's command to the secret's counters. In a list its digest does. In a tree IDs are
// made from the values themselves, so there the mask also carries a locator:
//
//   - a tag of the rule that the entry went to, as a digest cannot be matched to a pattern or a range;
//   - for the descriptor's ID and each counter's, a tag of the ID that the values' digests would give, and then the real one.
const (
	tagSize   = 4
	aliasSize = tagSize + len(CounterID{})
)

// Masked returns a descriptor's entries with each secret in its masked form. d is nil if the domain has no rules.
func (d *Domain) Masked(descriptor *Descriptor, tables table.View) []Entry {
	listed := descriptor.listed()
	needsMask := func(e Entry) bool {
		// A value that reads as a mask is masked too, or a command would take it for another client's.
		_, readsAsMask := secret.Parse(secret.Shown(e.Value))
		return d.Hides(e) || readsAsMask && (listed || !isDigestRow(e.Value))
	}
	if !slices.ContainsFunc(descriptor.Entries, needsMask) {
		return descriptor.Entries
	}
	var chain []*Rule
	var aliases string
	if d != nil && !listed {
		last, _ := d.Follow(descriptor.Entries, tables)
		chain, aliases = last.Chain(), d.aliases(descriptor, tables)
	}
	masked := slices.Clone(descriptor.Entries)
	for i, e := range masked {
		if !needsMask(e) {
			continue
		}
		m := secret.Mask(e.Value)
		var rule *Rule
		if i < len(chain) {
			rule = chain[i]
		}
		if aliases != "" && !secret.IsStandIn(e.Value) && !byRangeRow(rule, e.Value, tables) {
			m.Locator = rule.tag() + aliases
		}
		masked[i].Value = m.String()
	}
	return masked
}

// byRangeRow reports whether a value came to its rule by a table's address range, which no mask can find again.
func byRangeRow(r *Rule, value string, tables table.View) bool {
	if r == nil || r.Table == "" {
		return false
	}
	row, _ := tables.Find(r.Table, value)
	return row.Value != value && !isDigestRow(row.Value)
}

func isDigestRow(value string) bool {
	_, ok := secret.ParseRow(value)
	return ok
}

// tag is for a rule that may be nil.
func (r *Rule) tag() string {
	var sum CounterID
	if r != nil {
		sum = digest([]byte(r.Path))
	}
	return string(sum[:tagSize])
}

func (d *Domain) aliases(descriptor *Descriptor, tables table.View) string {
	var b []byte
	d.eachID(descriptor, tables, func(blind, actual CounterID) { b = append(append(b, blind[:tagSize]...), actual[:]...) })
	return string(b)
}

// eachID gives the descriptor's ID and those of its counters, each as the values' digests would make it and as it is.
func (d *Domain) eachID(descriptor *Descriptor, tables table.View, visit func(blind, actual CounterID)) {
	entries, blind := descriptor.Entries, blinded(descriptor.Entries)
	visit(CounterID(IdentifyDescriptor(d.Name, blind)), CounterID(IdentifyDescriptor(d.Name, entries)))
	var all []*Limit
	if descriptor.Limit.Unit != 0 {
		all = []*Limit{d.DescriptorLimit(descriptor)}
	} else if rule := d.Match(entries, tables); rule != nil {
		all = rule.LimitsFor(entries, tables)
	}
	for _, l := range all {
		if l.Unlimited {
			continue
		}
		visit(l.Counter(d.Name, blind), l.Counter(d.Name, entries))
		if former, moved := l.FormerCounter(d.Name, entries); moved {
			blindFormer, _ := l.FormerCounter(d.Name, blind)
			visit(blindFormer, former)
		}
		if raised := l.WithAmount(MaxAmount); raised.identity != l.identity { // An override may change its algorithm.
			visit(raised.Counter(d.Name, blind), raised.Counter(d.Name, entries))
		}
	}
}

// blinded returns the entries with each value's digest in its place.
func blinded(entries []Entry) []Entry {
	blind := make([]Entry, len(entries))
	for i, e := range entries {
		sum := secret.Sum(e.Value)
		blind[i] = Entry{e.Key, string(sum[:])}
	}
	return blind
}

// HasStandIn reports whether an operator has named one of the entries by its mask or its digest.
func HasStandIn(entries []Entry) bool {
	return slices.ContainsFunc(entries, func(e Entry) bool { return secret.IsStandIn(e.Value) })
}

// located returns the real ID that the entries' locators give for a blind one. If they give none it returns blind, which
// no call counts on.
func located(entries []Entry, blind CounterID) (actual CounterID, found bool) {
	for _, e := range entries {
		m, _ := secret.StoodFor(e.Value)
		for rest := m.Locator[min(tagSize, len(m.Locator)):]; len(rest) >= aliasSize; rest = rest[aliasSize:] {
			if rest[:tagSize] == string(blind[:tagSize]) {
				return CounterID([]byte(rest[tagSize:aliasSize])), true
			}
		}
	}
	return blind, false
}

// locate is the end of [keyRules.find] for a stand-in.
func (k *keyRules) locate(m secret.Masked) *Rule {
	for _, p := range k.patterns {
		if strings.HasPrefix(m.Locator, p.rule.tag()) {
			return p.rule
		}
	}
	if k.ranges != nil {
		for _, rule := range k.ranges.All() {
			if strings.HasPrefix(m.Locator, rule.tag()) {
				return rule
			}
		}
	}
	return k.bare
}

// Unmasked is for an operator's entries, and never a client's. In place of each mask it puts the value, if a rule or a table
// has that, and otherwise a stand-in. It does the same for a digest, unless a tree may get that very text from clients.
// d may be nil.
func (d *Domain) Unmasked(entries []Entry, tables table.View) []Entry {
	if d == nil {
		return entries
	}
	unmasked := slices.Clone(entries)
	for i, e := range entries {
		m, ok := secret.Parse(e.Value)
		if !ok || isDigestRow(e.Value) && !d.takesDigest(e.Key, m.Digest, tables) {
			continue
		}
		unmasked[i].Value = d.unmask(e.Key, m, tables)
	}
	return unmasked
}

func (d *Domain) takesDigest(key string, sum secret.Digest, tables table.View) bool {
	return d.List != nil && d.List.Declares(key) || slices.ContainsFunc(d.tablesOf[key], func(name string) bool {
		t, _ := tables.Get(name)
		_, found := t.Get(sum.Row())
		return found
	})
}

func (d *Domain) unmask(key string, m secret.Masked, tables table.View) string {
	for r := range Walk(d.Rules) {
		if r.Key != key {
			continue
		}
		if at := slices.IndexFunc(r.Values, m.Is); at >= 0 {
			return r.Values[at]
		}
	}
	for _, name := range d.tablesOf[key] {
		t, _ := tables.Get(name)
		if value, found := t.ValueOf(m); found && !isDigestRow(value) {
			return value
		}
	}
	return m.StandIn()
}

// lookups gives, by key or attribute, the tables in which its values are looked up.
func (d *Domain) lookups() map[string][]string {
	tables := map[string][]string{}
	if d.List != nil {
		tables = d.List.Lookups()
	}
	for r := range Walk(d.Rules) {
		if r.Table != "" && !slices.Contains(tables[r.Key], r.Table) {
			tables[r.Key] = append(tables[r.Key], r.Table)
		}
	}
	return tables
}

// ErrNotLocated is for a stand-in whose counters cannot be found.
var ErrNotLocated = errors.New("give the value itself: under descriptors, a digest does not lead to a counter, " +
	"and a masked value does only with the entries and the limits that it was shown with")

// Locates returns [ErrNotLocated] unless the descriptor's stand-ins lead to all its counters. d may be nil.
func (d *Domain) Locates(descriptor *Descriptor, tables table.View) (err error) {
	if d == nil || descriptor.listed() || !HasStandIn(descriptor.Entries) {
		return nil
	}
	d.eachID(descriptor, tables, func(blind, _ CounterID) {
		if _, found := located(descriptor.Entries, blind); !found {
			err = ErrNotLocated
		}
	})
	return err
}

func (d *Descriptor) listed() bool { return d.Match != nil || d.Form != Ordered }

// ID returns what overrides know a descriptor by. That of a list's client needs only its values' digests.
func (d *Descriptor) ID(domain string) DescriptorID { return identify(domain, d.Entries, d.listed()) }

// PossibleIDs returns the IDs that an operator's entries may have, in a tree or in a list, for one who has no rules to tell.
func PossibleIDs(domain string, entries []Entry) []DescriptorID {
	standIns := slices.Clone(entries)
	for i, e := range entries {
		if m, masked := secret.Parse(e.Value); masked {
			standIns[i].Value = m.StandIn()
		}
	}
	inTree := IdentifyDescriptor(domain, standIns)
	slices.SortFunc(standIns, func(a, b Entry) int { return strings.Compare(a.Key, b.Key) })
	return []DescriptorID{IdentifyDescriptor(domain, entries), inTree, identify(domain, standIns, true)}
}

func identify(domain string, entries []Entry, listed bool) DescriptorID {
	if listed {
		return DescriptorID(digest(appendDigests(appendField(appendField(make([]byte, 0, scratchSize), domain), ""), entries)))
	}
	return IdentifyDescriptor(domain, entries)
}
