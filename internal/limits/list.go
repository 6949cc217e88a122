package limits

import (
	"iter"
	"slices"

	"envoy-rls/internal/limits/table"
)

// List is a domain's `limits:` list, as far as deciding a call needs to know it. Package policy has the rest.
type List interface {
	// Rules has one rule for each item. It is in no tree, and has one limit unless it is exempt.
	Rules() []*Rule
	// Tables names the tables that the list reads.
	Tables() []string
	// Lookups gives, by attribute, the tables in which its values are looked up. The map is the caller's.
	Lookups() map[string][]string
	// Declares reports whether a request may have an entry with this key.
	Declares(key string) bool
	// Secret reports whether the values of an attribute are credentials.
	Secret(attribute string) bool
	// Expand adds a descriptor with a [Match] for each item that applies to d, or else one that matches nothing. hits is
	// how many requests d stands for.
	Expand(into *Expansion, d *Descriptor, hits uint64, tables table.View)
	// Client returns the limits that are counted per exactly these entries, and the entries as Expand would give them.
	Client(entries []Entry, tables table.View) ([]Entry, Match)
	// Terms describes one of its rules.
	Terms(rule *Rule) Terms
}

// Terms are what an item of a list says beyond its [Limit], as text that is the same if the meaning is.
type Terms struct {
	When, Unless     string
	Matched, Counted string // the declarations of the attributes in those, and in per
	ChargeOn, Cost   string
	Estimate         uint64
}

// Form says how a descriptor's entries are to be read.
type Form uint8

// The forms. The entries of all but the first are attributes of a [List], in any order and as they came.
const (
	Ordered    Form = iota // a path in the tree, or see [Domain.FormOf]
	Request                // a request whose end will be reported, so limits may reserve
	Unfollowed             // a request of which nothing more will be heard: estimates are charged, and in_flight is skipped
	Client                 // no request, but what some limits are counted per, as an operator names it; see [Domain.AsClient]
)

// FormOf returns a descriptor's form. One that states none is a request if it has only the list's attributes, and no
// tree starts with its first key. So commands, tests and replays need no mark. d may be nil.
func (d *Domain) FormOf(descriptor *Descriptor) Form {
	entries := descriptor.Entries
	switch {
	case d == nil || d.List == nil:
		return Ordered
	case descriptor.Form != Ordered:
		return descriptor.Form
	case len(entries) == 0, descriptor.Match != nil, descriptor.Limit.Unit != 0, d.rules[entries[0].Key] != nil:
		return Ordered
	case slices.ContainsFunc(entries, func(e Entry) bool { return !d.List.Declares(e.Key) }):
		return Ordered
	case descriptor.Phase != 0:
		return Request
	default:
		return Unfollowed
	}
}

// Client returns the limits of a descriptor of the form [Client]: those of the tree, if it takes the entries, and the list's.
func (d *Domain) Client(entries []Entry, tables table.View) *Match {
	_, match := d.List.Client(entries, tables)
	if rule := d.Match(entries, tables); rule != nil && len(rule.Limits) > 0 {
		match.Rule, match.Limits = rule, slices.Concat(rule.LimitsFor(entries, tables), match.Limits)
	}
	return &match
}

// AsClient returns what an operator means by a descriptor. Where the domain has a list that is never a request, which
// would bring in the counters that everybody shares. d may be nil.
func (d *Domain) AsClient(descriptor Descriptor, tables table.View) Descriptor {
	if d == nil || d.List == nil || descriptor.Limit.Unit != 0 || len(descriptor.Entries) == 0 {
		return descriptor
	}
	named, match := d.List.Client(descriptor.Entries, tables)
	inTree := d.Match(descriptor.Entries, tables) != nil
	if d.rules[descriptor.Entries[0].Key] != nil && (match.Rule == nil || inTree && !slices.Equal(named, descriptor.Entries)) {
		return descriptor
	}
	descriptor.Form, descriptor.Entries = Client, named
	return descriptor
}

// Match is the item of a list that a descriptor was made for.
type Match struct {
	Rule   *Rule    // nil if no item applies
	Limits []*Limit // the rule's, with a row's amount if there is one
	Unread bool     // a table that has not been read might have chosen another item, amount or counter

	UnknownCounter bool // the entries stand in for what such a table would have given, so the usage must not be stored
}

// Expansion collects descriptors, in memory that can be used again.
type Expansion struct {
	Descriptors []Descriptor
	entries     []Entry
}

// Reset empties the expansion. Its descriptors may not be used afterwards.
func (x *Expansion) Reset() { x.Descriptors, x.entries = x.Descriptors[:0], x.entries[:0] }

// Add appends a descriptor, with a copy of its entries.
func (x *Expansion) Add(d Descriptor) {
	start := len(x.entries)
	x.entries = append(x.entries, d.Entries...)
	d.Entries = slices.Clip(x.entries[start:])
	x.Descriptors = append(x.Descriptors, d)
}

// AllRules yields the rules of the tree, parents first, and then those of the list.
func (d *Domain) AllRules() iter.Seq[*Rule] {
	if d.List == nil {
		return Walk(d.Rules)
	}
	return Walk(slices.Concat(d.Rules, d.List.Rules()))
}

// Empty reports whether the domain has no rule in a tree or a list.
func (d *Domain) Empty() bool {
	return len(d.Rules) == 0 && (d.List == nil || len(d.List.Rules()) == 0)
}

// Listed reports whether the limit is an item of a list. Such a limit counts by all the entries of its descriptor.
func (l *Limit) Listed() bool { return l.Rule != nil && l.Rule.Listed }

func (s *RuleSet) linkList(list List) {
	for _, r := range list.Rules() {
		r.Settings = r.Settings.Or(builtIn)
		for _, l := range r.Limits {
			l.Rule, l.Index = r, len(s.Limits)
			l.resolve(r.Settings)
			l.identity = l.identityAs("")
			s.Limits = append(s.Limits, l)
		}
	}
}
