package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"envoy-rls/internal/config"
	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/offline/envoyconfig"
	"envoy-rls/internal/offline/explain"
)

// Envoy compares rules with what the files have Envoy send. What Envoy sends in vain is an error. A rule that it sends
// nothing to is a warning, since another Envoy may. It also returns what the files leave open. Without rules it
// checks Envoy's side alone.
func Envoy(rules *limits.RuleSet, files ...config.File) (problems config.Problems, unchecked []string) {
	envoy, problems := envoyconfig.Read(files...)
	if envoy == nil {
		return withoutRepeats(problems), []string{"the rest of Envoy's configuration, and its fit with the rules, until these errors are mended"}
	}
	c := comparison{
		rules: rules, problems: envoy.Findings, sent: map[*limits.Domain][]*envoyconfig.Descriptor{},
		reached: map[*limits.Rule]bool{}, reserved: map[*limits.Rule]bool{}, masks: map[*limits.Rule][]envoyconfig.Mask{},
		asked: map[*limits.Rule]bool{}, busy: map[*envoyconfig.Filter]bool{}, paths: map[*limits.Domain]limits.Paths{},
		followed: map[journey]bool{}, matched: map[journey]bool{}, hints: map[journey]string{},
	}
	for _, d := range envoy.Descriptors {
		c.descriptor(d)
	}
	for _, request := range envoy.Requests {
		c.reservations(request)
	}
	envoy.Unchecked = append(envoy.Unchecked, c.feeds(envoy.Feeds)...)
	for _, f := range envoy.Filters {
		if !c.busy[f] && !f.Routine {
			c.domains(f.Domain)
			c.add(config.Warning, f.Source, "this filter sends no descriptors: no rate_limits apply to it; "+
				"if its routes are elsewhere, add that file or a config dump with --envoy")
		}
	}
	if rules == nil {
		return withoutRepeats(c.problems), append(envoy.Unchecked, "whether rules match what Envoy sends")
	}
	for _, d := range rules.Domains {
		c.unreached(d)
	}
	return withoutRepeats(c.problems), envoy.Unchecked
}

// withoutRepeats keeps the first of the places with one problem: in a config dump, every virtual host may have it.
func withoutRepeats(problems config.Problems) config.Problems {
	places := map[string]map[limits.Source]bool{}
	var firsts config.Problems
	for _, p := range problems {
		if places[p.Message] == nil {
			places[p.Message], firsts = map[limits.Source]bool{}, append(firsts, p)
		}
		places[p.Message][p.Source] = true
	}
	var r report
	for _, p := range firsts {
		if more := len(places[p.Message]) - 1; more > 0 {
			p.Message += fmt.Sprintf(" (and in %s)", english.Plural(more, "more place", ""))
		}
		r.Add(p)
	}
	return r.Problems()
}

type comparison struct {
	rules    *limits.RuleSet
	problems config.Problems // not in a report, whose bound the repeats of one problem could fill

	sent     map[*limits.Domain][]*envoyconfig.Descriptor
	reached  map[*limits.Rule]bool
	reserved map[*limits.Rule]bool // reached by a reserve
	asked    map[*limits.Rule]bool // reached while a request can still be refused, or by half a reservation, which has findings of its own
	busy     map[*envoyconfig.Filter]bool
	masks    map[*limits.Rule][]envoyconfig.Mask // of the descriptors that reach it
	paths    map[*limits.Domain]limits.Paths

	// In a config dump every route may send the same descriptor, and each answer can take a pass over the rules.
	followed map[journey]bool
	matched  map[journey]bool
	hints    map[journey]string
}

// journey is a descriptor's way to a domain. What makes no difference to a question is left zero.
type journey struct {
	domain, shape string
	filter        *envoyconfig.Filter
	actions       string // what else is known of its values
}

// hint returns what search does, but searches once for a journey, and only for the first few. The others get fallback.
func (c *comparison) hint(j journey, fallback string, search func() string) string {
	if c.hints[j] == "" && len(c.hints) < maxSearches {
		c.hints[j] = search()
	}
	return cmp.Or(c.hints[j], fallback)
}

func (c *comparison) add(severity yamlfile.Severity, at limits.Source, format string, args ...any) {
	c.problems = append(c.problems, config.Problem{Source: at, Severity: severity, Message: fmt.Sprintf(format, args...)})
}

// domains returns the domain of that name, or all that it could be if the name is not known.
func (c *comparison) domains(named envoyconfig.Domain) []*limits.Domain {
	if c.rules == nil {
		return nil
	}
	if named.Name == "" {
		return c.rules.Domains
	}
	if d := c.rules.Domain(named.Name); d != nil {
		return []*limits.Domain{d}
	}
	c.add(config.Error, named.Source, "%s", c.hint(journey{domain: named.Name},
		fmt.Sprintf("there are no rules for the domain %q", named.Name),
		func() string { return explain.UnknownDomain(c.rules, named.Name).Text }))
	return nil
}

func (c *comparison) descriptor(d *envoyconfig.Descriptor) {
	var domains []*limits.Domain
	for _, send := range d.Sends {
		c.busy[send.Filter] = true
		for _, domain := range c.domains(send.Domain) {
			domains = append(domains, domain)
			c.follow(send, domain)
		}
	}
	switch {
	case d.Local:
	case len(d.Shapes) == 0:
		c.add(config.Warning, d.Source, "this descriptor is not checked: it has no actions, one of an unknown kind or without a "+
			"descriptor_key, or more than ten that may be skipped")
	case len(d.Sends) == 0:
		c.add(config.Warning, d.Source, "no rate limit filter sends %s: %s", d.Shapes[0], d.Unsent)
	case len(domains) > 0 && !d.OwnLimit:
		c.unmatched(d, domains)
	}
}

// forms returns what the service may match against a domain's rules when it is sent a descriptor of this shape.
func (c *comparison) forms(d *envoyconfig.Descriptor, domain *limits.Domain, shape explain.Shape) []explain.Shape {
	if d.Bucket {
		return c.orders(domain, shape)
	}
	shape, _ = phased(domain, shape)
	return []explain.Shape{shape}
}

// orders returns a bucket's entries in the order of each path that has its keys.
func (c *comparison) orders(domain *limits.Domain, bucket explain.Shape) (orders []explain.Shape) {
	if _, known := c.paths[domain]; !known {
		c.paths[domain] = domain.Paths()
	}
	var entries []limits.Entry
	parts := map[string]explain.Part{}
	for _, part := range bucket {
		entries, parts[part.Key] = append(entries, part.Entry), part
	}
	for ordered := range c.paths[domain].Orders(entries) {
		var shape explain.Shape
		for _, e := range ordered {
			shape = append(shape, parts[e.Key])
		}
		orders = append(orders, shape)
	}
	if len(orders) == 0 {
		return []explain.Shape{bucket}
	}
	return orders
}

// follow marks the rules that a descriptor can reach through a filter.
func (c *comparison) follow(send envoyconfig.Send, domain *limits.Domain) {
	d := send.Descriptor
	c.sent[domain] = append(c.sent[domain], d)
	for _, shape := range d.Shapes {
		j := journey{domain.Name, shape.String(), send.Filter, fmt.Sprint(d.Headers, d.Mask, d.AfterResponse)}
		if c.followed[j] {
			continue
		}
		c.followed[j] = true
		_, phase := phased(domain, shape)
		for _, form := range c.forms(d, domain, shape) {
			for _, rule := range explain.Reach(domain, form) {
				c.reached[rule], c.reserved[rule] = true, c.reserved[rule] || phase == limits.Reserve
				c.asked[rule] = c.asked[rule] || !d.AfterResponse || phase != 0
				c.headerValues(d, domain, rule)
				for _, l := range rule.Limits {
					c.hold(l, send)
					c.refund(l, send)
				}
			}
		}
	}
}

func (c *comparison) hold(l *limits.Limit, send envoyconfig.Send) {
	patience := (&limits.Call{Timeout: send.Timeout}).MaxWait()
	if send.Timeout > 0 && !l.Shadow && l.MaxWait > patience {
		enough := time.Duration(float64(l.MaxWait) * float64(send.Timeout) / float64(patience))
		c.add(config.Error, l.Source, "the max_wait of %s is %s, but the filter at %s has a timeout of %s, which lets a call be held "+
			"for %s; raise the timeout to %gs", l.Label(), l.MaxWait, send.Filter.Source, send.Timeout, patience,
			(enough + time.Millisecond - 1).Truncate(time.Millisecond).Seconds())
	}
}

// unmatched asks only that a descriptor matches in one of its domains: filters of one stage all send the same ones.
func (c *comparison) unmatched(d *envoyconfig.Descriptor, domains []*limits.Domain) {
	matches := func(shape explain.Shape) bool {
		return slices.ContainsFunc(domains, func(domain *limits.Domain) bool {
			return slices.ContainsFunc(c.forms(d, domain, shape), func(form explain.Shape) bool { return c.matches(domain, form) })
		})
	}
	whole := d.Shapes[0]
	if matches(whole) {
		return
	}
	text := fmt.Sprintf("no rule of the domain %q can match %s", domains[0].Name, whole)
	hint := c.hint(journey{domain: domains[0].Name, shape: whole.String()}, "envoy-rls explain says why",
		func() string { return explain.NearMisses(domains[0], c.forms(d, domains[0], whole)[0])[0].Text })
	if slices.ContainsFunc(d.Shapes[1:], matches) {
		c.add(config.Warning, d.Source, "%s unless Envoy skips an entry; %s", text, hint)
	} else {
		c.add(config.Error, d.Source, "%s; %s", text, hint)
	}
}

func (c *comparison) matches(domain *limits.Domain, shape explain.Shape) bool {
	j := journey{domain: domain.Name, shape: shape.String()}
	if _, known := c.matched[j]; !known {
		c.matched[j] = forList(domain, shape) ||
			slices.ContainsFunc(explain.Reach(domain, shape), func(r *limits.Rule) bool { return explain.Decides(r) || idle(r) })
	}
	return c.matched[j]
}

func (c *comparison) unreached(domain *limits.Domain) {
	if domain.List != nil && len(domain.Rules) == 0 {
		return
	}
	sent := c.sent[domain]
	if len(sent) == 0 {
		c.add(config.Warning, domain.Source, "Envoy sends no descriptors to the domain %q", domain.Name)
		return
	}
	var shapes []string
	for _, d := range sent {
		if len(d.Shapes) == 0 {
			return // It may reach any rule.
		}
		shapes = append(shapes, d.Shapes[0].String())
	}
	listed := explain.List(shapes, "; ")
	for rule := range limits.Walk(domain.Rules) {
		c.maskedValues(rule)
		if explain.Decides(rule) && !c.reached[rule] {
			c.add(config.Warning, rule.Source, "no action produces %s; Envoy sends %s", rule.Path, listed)
		} else if !c.reserved[rule] {
			c.unreserved(rule)
		}
		if c.reached[rule] && !c.asked[rule] && slices.ContainsFunc(rule.Limits, func(l *limits.Limit) bool { return !l.Unlimited && !l.Shadow }) {
			c.add(config.Warning, rule.Source, "%s is sent only after the response, when Envoy ignores the answer, so it refuses nothing; "+
				"also send it without apply_on_stream_done, with hits_addend: {number: 0}", rule.Path)
		}
	}
}
