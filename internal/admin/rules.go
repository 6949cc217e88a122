package admin

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"envoy-rls/internal/fleet/reports"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
)

const (
	rulesPerPage = 25 // keeps an answer small however many rules there are
	maxWords     = 8  // of a search, each of which is a pass over the rules
)

// Rules is a page of the rules in force: those that refused most in the last five minutes, then the other used ones,
// then the rest in the order of their files.
type Rules struct {
	Matching int    `json:"matching"` // on all pages
	Offset   int    `json:"offset"`
	PageSize int    `json:"page_size"`
	Rules    []Rule `json:"rules"`
}

// Rule is one limit of a rule, or a rule that exempts.
type Rule struct {
	Domain      string `json:"domain"`
	Path        string `json:"path"`
	Source      string `json:"source"`
	Name        string `json:"name,omitempty"`
	Rate        string `json:"rate"` // or "unlimited", or "exempt"
	Algorithm   string `json:"algorithm,omitempty"`
	FailureMode string `json:"failure_mode,omitempty"`
	Shadow      bool   `json:"shadow_mode,omitempty"`
	Checks      *Chart `json:"checks,omitempty"` // nil if it was not used
	// Partial says that some replica had more limits in use than it counts or reports, so Checks may be short or missing.
	// Asking again in a few seconds gives the whole count, unless that replica has gone or does not count the limit.
	Partial bool `json:"partial,omitempty"`
}

// listing is a row before it is known to be on the page.
type listing struct {
	domain string
	rule   *limits.Rule
	limit  *limits.Limit // nil if the rule exempts
	series *reports.Series
	counts reports.Counts
}

// rules takes the parameters q, words that must all be found in a row, and offset.
func (s *server) rules(r *http.Request) (Rules, error) {
	parsed, err := strconv.ParseUint(cmp.Or(r.FormValue("offset"), "0"), 10, 30)
	if err != nil {
		return Rules{}, fail(http.StatusBadRequest, "offset %q: want a whole number", r.FormValue("offset"))
	}
	offset := int(parsed)
	search := search{
		view: s.Fleet.View(r.Context()), idleWanted: offset + rulesPerPage,
	}
	if s.guard.grant(r) >= reader { // Which rule takes a value may show what a table holds.
		search.tables = s.tablesNow()
	}
	for word := range strings.FieldsSeq(r.FormValue("q")) {
		entries, _ := limits.ParseEntries(word)
		search.words = append(search.words, searchWord{strings.ToLower(word), entries})
	}
	if len(search.words) > maxWords {
		return Rules{}, fail(http.StatusBadRequest, "search for at most %d words", maxWords)
	}
	for _, d := range s.Engine.Rules().Domains {
		search.walk(d)
	}
	slices.SortStableFunc(search.used, func(a, b listing) int { return reports.CompareActivity(a.counts, b.counts) })

	rows := slices.Concat(search.used, search.idle)
	rows = rows[min(offset, len(rows)):]
	answer := Rules{Matching: search.matching, Offset: offset, PageSize: rulesPerPage, Rules: []Rule{}}
	var shown []reports.LimitKey
	for _, row := range rows[:min(len(rows), rulesPerPage)] {
		answer.Rules = append(answer.Rules, row.describe(search.view))
		if row.limit != nil {
			shown = append(shown, reports.KeyOf(row.domain, row.limit))
		}
	}
	s.Fleet.Watch(search.view, shown)
	return answer, nil
}

type search struct {
	words      []searchWord
	view       *reports.View
	tables     table.View
	idleWanted int // later ones cannot be on the page

	matching   int
	used, idle []listing
}

// searchWord is found in a row that shows it, or whose rules have it as text, in any letter case. If it has the form of
// a descriptor, it is also found in one whose rules take those entries.
type searchWord struct {
	text    string
	entries []limits.Entry
}

func (s *search) walk(d *limits.Domain) {
	for rule := range d.AllRules() {
		if rule.Exempt {
			s.consider(d, listing{domain: d.Name, rule: rule}, exemptionName(rule))
		}
		for _, l := range rule.Limits {
			s.consider(d, listing{domain: d.Name, rule: rule, limit: l, series: s.view.Traffic.Limits[reports.KeyOf(d.Name, l)]}, l.Name)
		}
	}
}

func exemptionName(rule *limits.Rule) string {
	if rule.Listed {
		return rule.Key
	}
	return ""
}

func (s *search) finds(word searchWord, d *limits.Domain, row listing, name string) bool {
	rule := row.rule
	has := func(text string) bool { return strings.Contains(strings.ToLower(text), word.text) }
	if rule.Listed && has(d.List.Terms(rule).When) { // The path cuts a long list short.
		return true
	}
	hasRange := func(p netip.Prefix) bool { return has(p.String()) }
	chain := rule.Chain()
	lists := func(r *limits.Rule) bool {
		return slices.ContainsFunc(r.ShownAll(r.Values), has) || slices.ContainsFunc(r.CIDRs, hasRange)
	}
	missed := func(e limits.Entry) bool {
		return !slices.ContainsFunc(chain, func(r *limits.Rule) bool { return d.Next(r.Parent, e, s.tables) == r })
	}
	return slices.ContainsFunc([]string{d.Name, rule.Path, name, rule.Source.String()}, has) || slices.ContainsFunc(chain, lists) ||
		slices.ContainsFunc(row.terms(), has) ||
		word.entries != nil && !slices.ContainsFunc(word.entries, missed)
}

func (s *search) consider(d *limits.Domain, row listing, name string) {
	for _, word := range s.words {
		if !s.finds(word, d, row, name) {
			return
		}
	}
	s.matching++
	if row.series != nil {
		row.counts = row.series.Last(reports.Window)
		s.used = append(s.used, row)
	} else if len(s.idle) < s.idleWanted {
		s.idle = append(s.idle, row)
	}
}

// terms returns what a row says of its limit. The rate is also there as a list of limits has it, as in 100/minute.
func (row listing) terms() []string {
	l := row.limit
	switch {
	case l == nil:
		return []string{"exempt"}
	case l.Unlimited:
		return []string{"unlimited"}
	}
	rate := l.Rate.String()
	terms := []string{rate, strings.Replace(rate, " per ", "/", 1), l.Algorithm.String(), row.rule.Settings.FailureMode.String(), l.Source.String()}
	if l.Shadow {
		terms = append(terms, "shadow_mode")
	}
	return terms
}

func (row listing) describe(view *reports.View) Rule {
	r := Rule{Domain: row.domain, Path: row.rule.Path, Source: row.rule.Source.String()}
	switch l := row.limit; {
	case l == nil:
		r.Name, r.Rate = exemptionName(row.rule), "exempt"
	case l.Unlimited:
		r.Name, r.Rate = l.Name, "unlimited"
	default:
		r.Name, r.Rate, r.Shadow = l.Name, l.Rate.String(), l.Shadow
		r.Algorithm, r.FailureMode = l.Algorithm.String(), row.rule.Settings.FailureMode.String()
		r.Partial = !view.Exact(reports.KeyOf(row.domain, l))
	}
	if row.series != nil {
		r.Checks = new(chartOf(row.series, view.Traffic.Until()))
	}
	return r
}
