package refstats

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/secret"
)

// The lengths of a name that holds clients' values. A longer value is cut; a longer name counts as overflow.
const (
	maxValueBytes = 128
	maxNameBytes  = 512
)

// showsValues reports whether the limit's name depends on what a client sent.
func showsValues(l *limits.Limit) bool {
	if l.Rule == nil || l.Rule.DetailedMetric {
		return true
	}
	for r := l.Rule; r != nil; r = r.Parent {
		if r.ValueToMetric && !r.Shared {
			return true
		}
	}
	return false
}

// namer makes limits' names, each of which has a level for every entry of a descriptor.
type namer struct {
	sanitizeDots bool // a dot in a key or a value starts no level
}

// ruleName is the name of a limit apart from any client's values.
func (n namer) ruleName(domain string, l *limits.Limit) string {
	return string(n.appendName(nil, domain, l, nil))
}

// endLevel finishes the level that starts with the dot at b[start].
func (n namer) endLevel(b []byte, start int) {
	for i := start + 1; n.sanitizeDots && i < len(b); i++ {
		if b[i] == '.' {
			b[i] = '_'
		}
	}
}

// appendName gives domain.key_value.key_value, not yet sanitised. A rule's several limits are told apart by their names.
func (n namer) appendName(b []byte, domain string, l *limits.Limit, entries []limits.Entry) []byte {
	b = append(b, domain...)
	if l.Rule == nil {
		for _, e := range entries {
			start := len(b)
			b = appendEntry(b, e)
			n.endLevel(b, start)
			if len(b) > maxNameBytes {
				break
			}
		}
		return b
	}
	var buffer [8]*limits.Rule
	chain := buffer[:0]
	for r := l.Rule; r != nil; r = r.Parent {
		chain = append(chain, r)
	}
	slices.Reverse(chain)
	for depth, r := range chain {
		start := len(b)
		if entries != nil && !r.Shared && (l.Rule.DetailedMetric || r.ValueToMetric) {
			b = appendEntry(b, entries[depth])
			if entries[depth].Value == "" && l.Rule.DetailedMetric && !slices.ContainsFunc(chain, isShared) {
				b = append(b, '_') // As in envoyproxy/ratelimit.
			}
		} else {
			b = appendRule(b, r)
		}
		n.endLevel(b, start)
	}
	if len(l.Rule.Limits) > 1 {
		b = append(append(b, '.'), l.Name...)
	}
	return b
}

// masked returns the entries with a short form in place of each secret.
func masked(domain *limits.Domain, entries []limits.Entry) []limits.Entry {
	if !slices.ContainsFunc(entries, domain.Hides) {
		return entries
	}
	entries = slices.Clone(entries)
	for i, e := range entries {
		if domain.Hides(e) {
			entries[i].Value = secret.Mask(e.Value).Short()
		}
	}
	return entries
}

func isShared(r *limits.Rule) bool { return r.Shared }

func appendEntry(b []byte, e limits.Entry) []byte {
	b = appendCut(append(b, '.'), e.Key)
	if e.Value != "" {
		b = appendCut(append(b, '_'), e.Value)
	}
	return b
}

// appendRule names a rule that lists values or ranges by the first, which no sibling has.
func appendRule(b []byte, r *limits.Rule) []byte {
	b = append(append(b, '.'), r.Key...)
	switch {
	case len(r.Values) > 0:
		return append(append(b, '_'), r.Shown(r.Values[0])...)
	case len(r.CIDRs) > 0:
		return r.CIDRs[0].AppendTo(append(b, '_'))
	case r.Group != "":
		return append(append(append(append(b, '_'), r.Table...), '_'), r.Group...)
	case r.Table != "":
		return append(append(b, '_'), r.Table...)
	case r.Regex != nil:
		return append(append(b, '_'), r.Regex.String()...)
	default:
		return b
	}
}

func appendCut(b []byte, text string) []byte {
	return append(b, text[:min(len(text), maxValueBytes)]...)
}

var ipv4 = regexp.MustCompile(`\d{1,3}(\.\d{1,3}){3}`)

// sanitise returns a valid UTF-8 name that cannot end a StatsD field or line, and in which an IPv4 address is one level.
func sanitise(name string) string {
	name = strings.Map(func(r rune) rune {
		if r == ':' || r == '|' || r == unicode.ReplacementChar || !unicode.IsPrint(r) {
			return '_'
		}
		return r
	}, name)
	return ipv4.ReplaceAllStringFunc(name, func(address string) string { return strings.ReplaceAll(address, ".", "_") })
}
