package config

import (
	"cmp"
	"slices"

	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
)

// What a rule keeps of each rule above it: an entry in each of its limits, and the text in its path and its source.
const (
	bytesPerAncestor = 24 * limits.MaxLimitsPerRule
	bytesPerPathByte = 3
)

func (b *builder) readRules(list yamlfile.Node, s scope, taken siblings) []*limits.Rule {
	var rules []*limits.Rule
	for _, item := range list.List() {
		rules = append(rules, b.readRule(item, s, taken))
	}
	return rules
}

func (b *builder) readRule(n yamlfile.Node, s scope, taken siblings) *limits.Rule {
	if n.Source().Line == 0 {
		n = n.Within(label(n.Map()))
	}
	m := inDescriptor.read(n)
	r := &limits.Rule{
		Key:            m.Require("key").Text(),
		Exempt:         m.Get("exempt").Bool(),
		DetailedMetric: m.Get("detailed_metric").Bool(),
		ValueToMetric:  m.Get("value_to_metric").Bool(),
		Metadata:       string(m.Get("metadata").Object()),
		Settings:       limits.Settings{FailureMode: yamlfile.Choice(m.Get("failure_mode"), limits.FailureModes)},
		Source:         n.Source(),
	}
	if n := m.Get("secret"); n.Given() {
		r.Secrecy = limits.SecrecyOf(n.Bool())
	}
	r.Secrecy = cmp.Or(s.overlay.secrecy(r.Key), r.Secrecy)
	if readSelector(m, r) && r.Key != "" {
		taken.claim(n, r)
	}

	s.keys = append(slices.Clip(s.keys), r.Key)
	r.Limits = b.readLimits(m, s)
	shadow, quota := m.Get("shadow_mode").Bool(), m.Get("quota_mode").Bool()
	for _, l := range r.Limits {
		l.Shadow, l.Quota = l.Shadow || shadow, quota
	}
	if r.Exempt && len(r.Limits) > 0 {
		m.Get("exempt").Errorf("an exempt descriptor is never counted; remove either exempt or the limit")
	}
	if children := m.Get("descriptors"); children.Given() {
		s.inherited += bytesPerAncestor + bytesPerPathByte*int64(len(r.Selector()))
		if children.Reserve(int64(children.Len()) * s.inherited) {
			r.Children = b.readRules(children, s, siblings{})
		}
	}
	return r
}

// label stands in for a line number in finding a descriptor that came from no file.
func label(m *yamlfile.Map) string {
	r := limits.Rule{Key: m.Get("key").Text()}
	if value := m.Get("value").Text(); value != "" {
		r.Values = []string{value}
	}
	return r.Selector()
}

// readLimits reads a descriptor's rate_limit or rate_limits.
func (b *builder) readLimits(m *yamlfile.Map, s scope) []*limits.Limit {
	one, several := m.Get("rate_limit"), m.Get("rate_limits")
	switch {
	case one.Given() && several.Given():
		several.Errorf("rate_limits takes the place of rate_limit; move that limit into the list")
	case one.IsList():
		one.Errorf("rate_limit holds one limit; for a list of named limits write rate_limits")
	case one.Given():
		return []*limits.Limit{b.readLimit(inLimit.read(one), s)}
	case one.Blank() && !several.Written():
		one.Warnf("rate_limit is empty, so nothing is limited here; indent its keys under it")
	case several.Written():
		return b.readLimitList(several, s)
	}
	return nil
}

func (b *builder) readLimitList(list yamlfile.Node, s scope) []*limits.Limit {
	items := filledList(list)
	if len(items) > limits.MaxLimitsPerRule {
		list.Errorf("rate_limits has %d limits; the most is %d", len(items), limits.MaxLimitsPerRule)
		return nil
	}
	var all []*limits.Limit
	for _, item := range items {
		if unlimited := item.Map().Get("unlimited"); unlimited.Bool() {
			unlimited.Errorf("a limit in rate_limits cannot be unlimited; remove it from the list")
			continue
		}
		m := inListed.read(item)
		l := b.readLimit(m, s)
		l.Shadow = m.Get("shadow_mode").Bool()
		name := m.Require("name")
		if l.Name != "" && slices.ContainsFunc(all, func(other *limits.Limit) bool { return other.Name == l.Name }) {
			name.Errorf("two limits in this list are named %.80q", l.Name)
		}
		all = append(all, l)
	}
	return all
}

// filledList reads a list that would be a mistake if empty.
func filledList(n yamlfile.Node) []yamlfile.Node {
	items := n.List()
	if len(items) == 0 && (n.IsList() || !n.Given()) {
		n.Errorf("%s is empty", n.Name())
	}
	return items
}

// oneOrMore reads a value that may also be a list of them.
func oneOrMore(n yamlfile.Node) []yamlfile.Node {
	if n.IsList() || !n.Given() {
		return filledList(n)
	}
	return []yamlfile.Node{n}
}
