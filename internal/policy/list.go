// Package policy is a domain's `limits:` list. It takes a request's attributes as a front end found them, brings them to
// their normal forms, picks the items that apply, and yields an ordinary descriptor and limit for each.
//
// It knows no YAML, no transport and no store, and reads no clock.
package policy

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"envoy-rls/internal/limits"
)

// List is the items of all a domain's files, indexed for matching. It never changes.
type List struct {
	// Attributes are the built-in ones and then the declared ones, each parent after its child.
	Attributes []*Attribute
	// Items are in the order of their files. Within a file, those of one name follow each other as written.
	Items []*Item

	byName   map[string]*Attribute
	byRule   map[*limits.Rule]*Item
	rules    []*limits.Rule
	index    index
	requests sync.Pool // of *request
}

// File is one team's part of a list.
type File struct {
	When  Conditions // every item is only for such requests
	Items []*Item
}

// Item is one limit or exemption.
type Item struct {
	Name   string
	When   Conditions // all must hold; [New] adds its file's
	Unless Conditions // if there are any, not all may hold
	Per    []string   // attributes; [New] sorts them

	Limit    *limits.Limit // nil for an exemption
	Charging Charging
	Settings limits.Settings
	Source   limits.Source

	// Set by New.
	Rule *limits.Rule

	file    int
	contest int // the items of one name, shadows apart, have the same; the first of them that matches applies
	per     []*Attribute
	match   limits.Match // for when no table has a say
}

// New links and indexes a list, whose parts are its own from then on. attributes are those that the files declare, which
// may include built-in ones. It does not validate: each attribute that is named must exist, and none be its own ancestor.
func New(attributes []*Attribute, files []File) *List {
	l := &List{byName: map[string]*Attribute{}, byRule: map[*limits.Rule]*Item{}}
	l.addAttributes(attributes)
	for i, f := range files {
		l.addFile(i, f)
	}
	l.index = newIndex(l.Items)
	l.requests.New = func() any { return &request{list: l, values: make([]value, len(l.Attributes))} }
	return l
}

// Of returns a domain's list, or nil if it has none. The domain may be nil.
func Of(d *limits.Domain) *List {
	if d == nil || d.List == nil {
		return nil
	}
	return d.List.(*List)
}

func (l *List) addAttributes(declared []*Attribute) {
	latest := map[string]*Attribute{}
	ordered := slices.Concat(BuiltIn(), declared)
	for _, a := range ordered {
		latest[a.Name] = a
	}
	var add func(a *Attribute)
	add = func(a *Attribute) {
		if l.byName[a.Name] != nil {
			return
		}
		if a.Kind == Parent {
			a.child = latest[a.Field]
			add(a.child)
		}
		a.slot, l.byName[a.Name] = len(l.Attributes), a
		l.Attributes = append(l.Attributes, a)
	}
	for _, a := range ordered {
		add(latest[a.Name])
	}
}

func (l *List) addFile(number int, f File) {
	type contest struct {
		name   string
		shadow bool
	}
	contests := map[contest]int{}
	for i, item := range f.Items {
		key := contest{item.Name, item.Shadow()}
		if _, seen := contests[key]; !seen {
			contests[key] = len(l.Items) + i
		}
		item.file, item.contest = number, contests[key]
	}
	l.link(f.When)
	for _, item := range slices.SortedStableFunc(slices.Values(f.Items), func(a, b *Item) int { return a.contest - b.contest }) {
		l.link(item.When)
		l.link(item.Unless)
		item.When = slices.Concat(f.When, item.When)
		slices.Sort(item.Per)
		for _, name := range item.Per {
			item.per = append(item.per, l.use(name))
		}
		if len(item.Per) > 0 {
			l.use(addressName)
		}
		item.makeRule()
		l.Items, l.rules, l.byRule[item.Rule] = append(l.Items, item), append(l.rules, item.Rule), item
	}
}

func (l *List) link(conditions Conditions) {
	for _, c := range conditions {
		c.compile(l.use(c.Attribute))
	}
}

// use returns an attribute, and notes that requests need it and what it is made from.
func (l *List) use(name string) *Attribute {
	a := l.byName[name]
	a.used = true
	if a.Kind == Parent {
		l.use(a.Field)
	}
	return a
}

func (it *Item) makeRule() {
	it.Rule = &limits.Rule{Key: it.Name, Listed: true, Exempt: it.Exempt(), Settings: it.Settings, Source: it.Source, Path: it.describe()}
	for _, c := range it.When {
		if c.Table != "" {
			it.Rule.Table = c.Table
		}
	}
	if !it.Exempt() {
		it.Limit.Name, it.Limit.CountBy = it.Name, it.Per
		it.Rule.Limits = []*limits.Limit{it.Limit}
	}
	it.match = limits.Match{Rule: it.Rule, Limits: it.Rule.Limits}
}

// describe says which requests the item takes, and how it tells them apart: "per org when method=POST".
func (it *Item) describe() string {
	var parts []string
	if len(it.Per) > 0 {
		parts = append(parts, "per "+strings.Join(it.Per, ","))
	}
	if len(it.When) > 0 {
		parts = append(parts, "when "+it.When.String())
	}
	if len(it.Unless) > 0 {
		parts = append(parts, "unless "+it.Unless.String())
	}
	if parts == nil {
		parts = append(parts, "all requests")
	}
	if it.Shadow() {
		parts = append(parts, "(shadow)")
	}
	return strings.Join(parts, " ")
}

// Exempt reports whether the item lifts the limits of its file.
func (it *Item) Exempt() bool { return it.Limit == nil }

// Shadow reports whether the item counts and never refuses.
func (it *Item) Shadow() bool { return !it.Exempt() && it.Limit.Shadow }

// InFlight reports whether the item caps the requests that are running.
func (it *Item) InFlight() bool { return !it.Exempt() && it.Limit.Algorithm.Traits().Places }

// Reserves reports whether the item must hear of a request's end.
func (it *Item) Reserves() bool {
	return it.InFlight() || len(it.Charging.Statuses) > 0 || it.Charging.Cost.Kind != FixedCost
}

// ItemOf returns the item that a limit, or a copy of it with another amount, is from. It is nil for a tree's limit.
func (l *List) ItemOf(limit *limits.Limit) *Item { return l.byRule[limit.Rule] }

// Attribute returns the attribute of that name, or nil.
func (l *List) Attribute(name string) *Attribute { return l.byName[name] }

// Needs returns the attributes that a front end must supply: those that items use, other than parents. The path, with
// its query, can stand in for a query parameter.
func (l *List) Needs() []*Attribute {
	return slices.DeleteFunc(slices.Clone(l.Attributes), func(a *Attribute) bool { return !a.used || a.Kind == Parent })
}

// Rules implements [limits.List].
func (l *List) Rules() []*limits.Rule { return l.rules }

// Tables implements [limits.List].
func (l *List) Tables() []string {
	names := slices.Concat(slices.Collect(maps.Values(l.Lookups()))...)
	slices.Sort(names)
	return slices.Compact(names)
}

// Lookups implements [limits.List].
func (l *List) Lookups() map[string][]string {
	tables := map[string][]string{}
	add := func(attribute, table string) {
		if table != "" && !slices.Contains(tables[attribute], table) {
			tables[attribute] = append(tables[attribute], table)
		}
	}
	for _, a := range l.Attributes {
		if a.used && a.Kind == Parent {
			add(a.child.Name, a.Table)
		}
	}
	for _, item := range l.Items {
		for _, c := range slices.Concat(item.When, item.Unless) {
			add(c.Attribute, c.Table)
		}
	}
	return tables
}

// Declares implements [limits.List].
func (l *List) Declares(key string) bool {
	return l.byName[key] != nil || key == MaxTokensKey || key == BodyBytesKey
}

// Secret implements [limits.List].
func (l *List) Secret(attribute string) bool {
	a := l.byName[attribute]
	return a != nil && a.Secret
}
