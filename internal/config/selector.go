package config

import (
	"net/netip"
	"strings"

	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
)

// readSelector sets which values a rule takes, and reports whether that is known.
//
// Only value may be left empty to mean any value. Were that so of the others, a list that a template failed to fill
// would exempt everyone.
func readSelector(m *yamlfile.Map, r *limits.Rule) bool {
	var chosen []string
	if value := m.Get("value").Text(); value != "" {
		r.Values, chosen = []string{value}, append(chosen, "value")
	}
	if n := m.Get("values"); n.Written() {
		r.Values, chosen = readValues(n), append(chosen, "values")
	}
	if n := m.Get("cidr"); n.Written() {
		r.CIDRs, chosen = readRanges(n), append(chosen, "cidr")
	}
	if m.Get("regex").Written() {
		r.Regex, chosen = readRegex(m.Require("regex")), append(chosen, "regex")
	}
	switch {
	case len(chosen) > 1:
		m.Get(chosen[1]).Errorf("a descriptor takes only one of %s; make it two descriptors", strings.Join(chosen, " and "))
		return false
	case len(chosen) == 1 && r.Bare():
		return false
	}
	r.Shared = readShared(m, r)
	return true
}

func readValues(list yamlfile.Node) []string {
	var values []string
	for _, item := range filledList(list) {
		values = append(values, item.Text())
	}
	return values
}

// readRanges takes one range or a list of them. An address alone is a range of one.
func readRanges(n yamlfile.Node) []netip.Prefix {
	items := []yamlfile.Node{n}
	if n.IsList() || !n.Given() {
		items = filledList(n)
	}
	var ranges []netip.Prefix
	for _, item := range items {
		text := item.Text()
		prefix, err := netip.ParsePrefix(text)
		if addr, notAddr := netip.ParseAddr(text); notAddr == nil {
			prefix, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			item.Errorf("%.80q is not an address range such as 10.0.0.0/8 or fd00::/8", text)
			continue
		}
		if prefix != prefix.Masked() {
			item.Warnf("%s means all of %s", prefix, prefix.Masked())
		}
		ranges = append(ranges, limits.CanonicalPrefix(prefix))
	}
	return ranges
}

func readRegex(n yamlfile.Node) *limits.Regex {
	text := n.Text()
	if text == "" {
		return nil
	}
	regex, err := limits.CompileRegex(text)
	if err != nil {
		n.Errorf("regex is not valid RE2: %.200q", strings.TrimPrefix(err.Error(), "error parsing regexp: "))
	}
	return regex
}

func readShared(m *yamlfile.Map, r *limits.Rule) bool {
	n := m.Get("share_threshold")
	switch value := m.Get("value").Text(); {
	case !n.Bool():
	case strings.Contains(value, "*"), value == "" && !r.Bare():
		return true
	case strings.Contains(r.Key, "*"): // To envoyproxy/ratelimit this is a wildcard, so the file must load.
		n.Warnf("share_threshold has no effect, because * is special only in values")
	default:
		n.Errorf(`share_threshold needs values, cidr, regex or a value with *; value: "*" shares one counter among all values`)
	}
	return false
}

// siblings holds what the rules of one level select, so that no two select the same thing.
type siblings map[selection]*limits.Rule

type selection struct {
	key, value, regex string
	exact             bool // tells the value "" from no value
	prefix            netip.Prefix
}

func (s siblings) claim(at yamlfile.Node, r *limits.Rule) {
	if r.Bare() {
		s.take(at, r, selection{key: r.Key}, limits.Rule{})
	}
	for _, value := range r.Values {
		s.take(at, r, selection{key: r.Key, value: value, exact: true}, limits.Rule{Values: []string{value}})
	}
	for _, prefix := range r.CIDRs {
		s.take(at, r, selection{key: r.Key, prefix: prefix}, limits.Rule{CIDRs: []netip.Prefix{prefix}})
	}
	if r.Regex != nil {
		s.take(at, r, selection{key: r.Key, regex: r.Regex.String()}, limits.Rule{Regex: r.Regex})
	}
}

// take claims one selection for r. shown selects the same, for the message.
func (s siblings) take(at yamlfile.Node, r *limits.Rule, what selection, shown limits.Rule) {
	shown.Key = r.Key
	switch first := s[what]; first {
	case nil:
		s[what] = r
	case r:
		at.Warnf("%.200s is listed twice", shown.Selector())
	default:
		at.Errorf("descriptor %.200s is already defined at %s; join the two, with rate_limits if it needs several limits",
			shown.Selector(), first.Source)
	}
}
