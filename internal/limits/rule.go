package limits

import (
	"cmp"
	"iter"
	"net/netip"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync/atomic"
)

// Rule is a node of a domain's descriptor tree. It selects entries by at most one of Values, CIDRs, Regex and Table;
// with none it takes any value of its key.
type Rule struct {
	Key    string
	Values []string // a * stands for any bytes
	CIDRs  []netip.Prefix
	Regex  *Regex
	Table  string // takes the values that have a row there
	Group  string // in lower case; if set, only those whose row is in this group

	Limits   []*Limit
	Children []*Rule

	// Listed marks an item of a [List], which does its own matching. Key is then the item's name, Table the one that may
	// give it an amount, and Path says in words which requests it takes.
	Listed bool

	Shared         bool // all the values that it selects count as one
	Exempt         bool
	Secrecy        Secrecy // of its key; NewRuleSet makes it the same for all of a domain's rules with that key
	DetailedMetric bool
	ValueToMetric  bool
	Metadata       string // a JSON object, or empty
	Source         Source

	// Settings are those of the rule's file, with its own failure mode if it has one. NewRuleSet fills what is not set
	// from the parent rule. Above the first level are only the built-in defaults, so that with merged domains a file's
	// settings reach no other file.
	Settings Settings

	// Set by NewRuleSet.
	Parent *Rule
	Path   string // the selectors from the root down, such as "plan=pro,api_key"

	children level
	pattern  string // stands in for values in counters' identities, if Shared
}

// Regex is an RE2 expression that must match a whole value. Its "." takes a line break too, or a client could slip past
// ".*" with one in a query parameter.
type Regex struct {
	text  string
	whole *regexp.Regexp
}

// CompileRegex parses an expression.
func CompileRegex(text string) (*Regex, error) {
	if _, err := syntax.Parse(text, syntax.Perl); err != nil { // Alone first, or "a)|(b" would escape the anchors.
		return nil, err
	}
	whole, err := regexp.Compile(`^(?s:` + text + `)$`)
	if err != nil {
		return nil, err
	}
	return &Regex{text: text, whole: whole}, nil
}

// Caseless returns the expression with letter case making no difference.
func (r *Regex) Caseless() *Regex {
	return &Regex{text: r.text, whole: regexp.MustCompile(`(?i)` + r.whole.String())}
}

// Start returns text with which every value that matches starts. It may be empty.
func (r *Regex) Start() string {
	start, _ := regexp.MustCompile(r.text).LiteralPrefix()
	return start
}

func (r *Regex) String() string { return r.text }

// Matches reports whether the expression matches all of value.
func (r *Regex) Matches(value string) bool { return r.whole.MatchString(value) }

// Bare reports whether the rule takes any value of its key.
func (r *Rule) Bare() bool {
	return len(r.Values) == 0 && len(r.CIDRs) == 0 && r.Regex == nil && r.Table == ""
}

// Chain returns the rules from the root down to r, one for each entry of a descriptor that matches r.
func (r *Rule) Chain() []*Rule {
	var chain []*Rule
	for ; r != nil; r = r.Parent {
		chain = append(chain, r)
	}
	slices.Reverse(chain)
	return chain
}

// Walk visits rules and all below them, parents first.
func Walk(rules []*Rule) iter.Seq[*Rule] {
	return func(yield func(*Rule) bool) {
		for _, rule := range rules {
			if !yield(rule) {
				return
			}
			for below := range Walk(rule.Children) {
				if !yield(below) {
					return
				}
			}
		}
	}
}

// Selector shows what the rule matches: "user", "plan=free|trial", "path~/a/.*" or, for a table and a group,
// "customer@customers/pro". A long list is cut short.
func (r *Rule) Selector() string {
	const shown = 3
	key := quote(r.Key)
	switch {
	case r.Bare():
		return key
	case r.Group != "":
		return key + "@" + r.Table + "/" + quote(r.Group)
	case r.Table != "":
		return key + "@" + r.Table
	case r.Regex != nil:
		return key + "~" + strings.ToValidUTF8(r.Regex.text, "?")
	}
	first := Rule{Values: r.ShownAll(r.Values[:min(len(r.Values), shown)]), CIDRs: r.CIDRs[:min(len(r.CIDRs), shown)]}
	var texts []string
	for _, choice := range first.choices() {
		texts = append(texts, quote(choice))
	}
	if len(r.Values)+len(r.CIDRs) > shown {
		texts = append(texts, "...")
	}
	return key + "=" + strings.Join(texts, "|")
}

// choices returns the rule's values or ranges, as text.
func (r *Rule) choices() []string {
	all := slices.Clone(r.Values)
	for _, prefix := range r.CIDRs {
		all = append(all, prefix.String())
	}
	return all
}

// Domain is a tree of rules, a list of limits, or both.
type Domain struct {
	Name     string
	Rules    []*Rule
	List     List     // nil if it has none
	Settings Settings // for limits that descriptors bring with them
	Source   Source

	rules    level
	secrecy  map[string]Secrecy  // of the keys that rules speak of
	names    [Settle + 1]bool    // by phase: a rule has its key
	tablesOf map[string][]string // see [Domain.lookups]
}

// RuleSet is all the rules in force, indexed for matching. It never changes, so calls read it without a lock, and a
// reload makes a new one. It holds no usage: a new set finds the old one's counters by their [CounterID].
type RuleSet struct {
	Domains []*Domain // by name
	Limits  []*Limit  // of all domains, each rule's before its children's

	HasFormerCounters bool // some limit has a [Limit.FormerCounter]

	// Serial is greater than 0, and no other set's. It tells sets apart without keeping one in memory.
	Serial uint64

	byName map[string]*Domain
}

var ruleSetsMade atomic.Uint64

// NewRuleSet links and indexes domains, which are the set's from then on. It does not validate them: where names or
// selectors repeat, the first wins.
func NewRuleSet(domains ...*Domain) *RuleSet {
	s := &RuleSet{Domains: slices.Clone(domains), Serial: ruleSetsMade.Add(1), byName: make(map[string]*Domain, len(domains))}
	slices.SortStableFunc(s.Domains, func(a, b *Domain) int { return cmp.Compare(a.Name, b.Name) })
	for _, d := range s.Domains {
		d.Settings = d.Settings.Or(builtIn)
		d.settleSecrecy()
		first := len(s.Limits)
		d.rules = s.link(d.Rules, nil, builtIn)
		linkPeers(s.Limits[first:])
		noteFormerCounters(s.Limits[first:])
		if d.List != nil {
			s.linkList(d.List)
		}
		d.tablesOf = d.lookups()
		d.noteNamedPhases()
		putFirst(s.byName, d.Name, d)
	}
	s.HasFormerCounters = slices.ContainsFunc(s.Limits, func(l *Limit) bool { return l.moved })
	return s
}

// Domain returns the domain of that name, or nil.
func (s *RuleSet) Domain(name string) *Domain { return s.byName[name] }

func (s *RuleSet) link(rules []*Rule, parent *Rule, inherited Settings) level {
	for _, r := range rules {
		r.Parent, r.Path, r.Settings = parent, r.Selector(), r.Settings.Or(inherited)
		r.pattern = sharedPattern(r)
		if parent != nil {
			r.Path = parent.Path + "," + r.Path
		}
		for _, l := range r.Limits {
			l.Rule, l.Index = r, len(s.Limits)
			l.resolve(r.Settings)
			l.counted = countedEntries(l)
			s.Limits = append(s.Limits, l)
		}
		identifyList(r.Limits)
		r.children = s.link(r.Children, r, r.Settings)
	}
	return newLevel(rules)
}

func putFirst[V *Rule | *Domain](m map[string]V, key string, value V) {
	if m[key] == nil {
		m[key] = value
	}
}
