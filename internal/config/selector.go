package config

import (
	"net/netip"
	"regexp/syntax"
	"strings"

	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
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
	if m.Get("table").Written() {
		r.Table, chosen = readTableName(m.Require("table")), append(chosen, "table")
	}
	if m.Get("group").Written() {
		if r.Group = strings.ToLower(m.Require("group").Text()); m.Lacks("table") {
			m.Get("group").Errorf("group needs table, to say whose rows it is a group of")
		}
		if r.Group == "" || r.Table == "" {
			return false
		}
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

func readTableName(n yamlfile.Node) string {
	name := n.Text()
	if err := table.CheckName(name); err != nil && name != "" {
		n.Errorf("%v", err)
	}
	return name
}

func readValues(list yamlfile.Node) []string {
	items := filledList(list)
	values := make([]string, len(items))
	for i, item := range items {
		values[i] = item.Text()
	}
	return values
}

// readRanges takes one range or a list of them. An address alone is a range of one.
func readRanges(n yamlfile.Node) []netip.Prefix {
	var ranges []netip.Prefix
	for _, item := range oneOrMore(n) {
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
		ranges = append(ranges, table.CanonicalPrefix(prefix))
	}
	return ranges
}

func readRegex(n yamlfile.Node) *limits.Regex {
	text := n.Text()
	if text == "" || !reserveRegex(n, text) {
		return nil
	}
	regex, err := limits.CompileRegex(text)
	if err != nil {
		n.Errorf("regex is not valid RE2: %.200q", strings.TrimPrefix(err.Error(), "error parsing regexp: "))
	}
	return regex
}

// reserveRegex asks for memory before an expression is parsed and before it is compiled: "a{1000}" makes a thousand
// instructions, and "\pL" a class of 1,300 bounds.
func reserveRegex(n yamlfile.Node, text string) bool {
	const perByte, perUnicodeClass, perInstruction = 128, 16 << 10, 256 // bytes at the peak of each step
	classes := strings.Count(strings.ToLower(text), `\p`)
	if !n.Reserve(int64(len(text))*perByte + int64(classes)*perUnicodeClass) {
		return false
	}
	tree, err := syntax.Parse(text, syntax.Perl)
	return err != nil || n.Reserve(instructions(tree)*perInstruction)
}

// instructions counts the bounds of a class too, since the one-pass matcher copies them for each instruction.
func instructions(re *syntax.Regexp) int64 {
	const boundsPerInstruction = 16
	count := int64(1 + len(re.Rune)/boundsPerInstruction)
	if re.Op == syntax.OpLiteral {
		count = int64(len(re.Rune))
	}
	for _, sub := range re.Sub {
		count += instructions(sub) * int64(max(re.Min, re.Max, 1))
	}
	return count
}

func readShared(m *yamlfile.Map, r *limits.Rule) bool {
	n := m.Get("share_threshold")
	switch value := m.Get("value").Text(); {
	case !n.Bool():
	case r.Table != "":
		n.Errorf("share_threshold does not go with table, whose values each have a counter; to pool them, leave the key out of count_by")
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
	key, text string
	by        selector
}

// selector is the key of a descriptor that says which values it takes.
type selector uint8

const (
	byNothing selector = iota
	byValue
	byCIDR
	byRegex
	byTable
)

func (s siblings) claim(at yamlfile.Node, r *limits.Rule) {
	if r.Bare() {
		s.take(at, r, selection{r.Key, "", byNothing}, limits.Rule{})
	}
	for _, value := range r.Values {
		s.take(at, r, selection{r.Key, value, byValue}, limits.Rule{Values: []string{value}})
	}
	for _, prefix := range r.CIDRs {
		s.take(at, r, selection{r.Key, prefix.String(), byCIDR}, limits.Rule{CIDRs: []netip.Prefix{prefix}})
	}
	if r.Table != "" {
		s.take(at, r, selection{r.Key, r.Table + "/" + r.Group, byTable}, limits.Rule{Table: r.Table, Group: r.Group})
	}
	if r.Regex != nil {
		s.take(at, r, selection{r.Key, r.Regex.String(), byRegex}, limits.Rule{Regex: r.Regex})
	}
}

// take claims one selection for r. shown selects the same, for the message.
func (s siblings) take(at yamlfile.Node, r *limits.Rule, what selection, shown limits.Rule) {
	shown.Key, shown.Secrecy = r.Key, r.Secrecy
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
