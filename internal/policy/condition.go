package policy

import (
	"net/netip"
	"slices"
	"strings"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/secret"
	"envoy-rls/internal/limits/table"
)

// Condition says what one attribute must be: any of Texts and Ranges, or Regex, or a value with a row in Table. A missing
// attribute meets none.
type Condition struct {
	Attribute string
	Texts     []string // a * stands for any bytes
	Ranges    []netip.Prefix
	Regex     *limits.Regex
	Table     string
	Group     string // in lower case; if set, the row must be in this group

	attribute *Attribute
	patterns  []limits.Wildcard // Texts, for a value's normal form
	written   []limits.Wildcard // the same, but for a path as it came
	caseless  *limits.Regex     // Regex, likewise
}

// Conditions hold if each does.
type Conditions []*Condition

func (c *Condition) compile(a *Attribute) {
	c.attribute, c.caseless = a, c.Regex
	if c.Regex != nil && (a.Kind == Method || a.Kind == Host || a.Kind == Path) {
		c.caseless = c.Regex.Caseless()
	}
	for _, text := range c.Texts {
		switch a.Kind {
		case Method:
			text = strings.ToUpper(text)
		case Host:
			text = normalHost(text)
		default:
		}
		c.written = append(c.written, limits.Wildcard(text))
		if a.Kind == Path {
			text = normalPath(text)
			if folder, ok := strings.CutSuffix(text, "/*"); ok && folder != "" { // "/v1/*" takes "/v1/", whose normal form this is.
				c.patterns = append(c.patterns, limits.Wildcard(folder))
			}
		}
		c.patterns = append(c.patterns, limits.Wildcard(text))
	}
}

// String shows the conditions as a tree's selectors are shown: "method=POST,org@orgs/pro".
func (cs Conditions) String() string {
	texts := make([]string, len(cs))
	for i, c := range cs {
		texts[i] = c.String()
	}
	return strings.Join(texts, ",")
}

func (c *Condition) String() string { return c.asRule().Selector() }

// asRule is for showing the condition as a tree's are shown, with secrets masked.
func (c *Condition) asRule() *limits.Rule {
	return &limits.Rule{
		Key: c.Attribute, Values: c.Texts, CIDRs: c.Ranges, Regex: c.Regex, Table: c.Table, Group: c.Group,
		Secrecy: limits.SecrecyOf(c.attribute.Secret),
	}
}

// truth is whether something holds. "And" is the least of its parts.
type truth uint8

const (
	no truth = iota
	maybe
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

// spelling is one of the two forms in which a path is matched.
type spelling uint8

const (
	normal spelling = iota
	raw
)

// truths has a truth for each spelling.
type truths [2]truth

func (r *request) matches(it *Item) truths {
	t := r.meetsAll(it.When)
	if len(it.Unless) > 0 && t != (truths{}) {
		unless := r.meetsAll(it.Unless)
		t = truths{min(t[normal], yes-unless[normal]), min(t[raw], yes-unless[raw])}
	}
	return t
}

func (r *request) meetsAll(conditions Conditions) truths {
	both := truths{yes, yes}
	for _, c := range conditions {
		t := r.meets(c)
		both = truths{min(both[normal], t[normal]), min(both[raw], t[raw])}
		if both == (truths{}) {
			break
		}
	}
	return both
}

func (r *request) meets(c *Condition) truths {
	v, isPath := r.values[c.attribute.slot], c.attribute.Kind == Path
	var t truths
	switch {
	case v.unknown:
		return truths{maybe, maybe}
	case v.text == "":
		return truths{}
	case c.Table == "" && secret.IsStandIn(v.text):
		t[normal] = c.meetsMasked(secret.Mask(v.text))
		return truths{t[normal], t[normal]}
	case c.Table != "":
		t[normal] = r.hasRow(c, v.text)
	case c.Regex != nil:
		t[normal] = truthOf(c.caseless.Matches(v.text) || isPath && c.caseless.Matches(v.text+"/"))
	default:
		t[normal] = truthOf(anyMatches(c.patterns, v.text) || len(c.Ranges) > 0 && within(r.rangeOf(c.attribute), c.Ranges))
	}
	switch {
	case !isPath:
		t[raw] = t[normal]
	case c.Table != "":
		t[raw] = r.hasRow(c, r.rawPath)
	case c.Regex != nil:
		t[raw] = truthOf(c.Regex.Matches(r.rawPath))
	default:
		t[raw] = truthOf(anyMatches(c.written, r.rawPath))
	}
	return t
}

// meetsMasked judges a value of which only the digest is known.
func (c *Condition) meetsMasked(m secret.Masked) truth {
	isPattern := func(text string) bool { return strings.Contains(text, "*") }
	switch {
	case slices.Contains(c.Texts, "*"), slices.ContainsFunc(c.Texts, m.Is):
		return yes
	case c.Regex != nil, len(c.Ranges) > 0, slices.ContainsFunc(c.Texts, isPattern):
		return maybe
	default:
		return no
	}
}

func (r *request) hasRow(c *Condition, value string) truth {
	if r.unread(c.Table) {
		return maybe
	}
	row, found := r.row(value, c.Table)
	return truthOf(found && (c.Group == "" || c.Group == row.Group))
}

func anyMatches(patterns []limits.Wildcard, value string) bool {
	return slices.ContainsFunc(patterns, func(p limits.Wildcard) bool { return p.Matches(value) })
}

// rangeOf returns an attribute's value as an address, or the zero Prefix if it is none.
func (r *request) rangeOf(a *Attribute) netip.Prefix {
	if a.Kind == Address {
		return r.address
	}
	prefix, _ := table.ParseRange(r.values[a.slot].text)
	return prefix
}

func within(inner netip.Prefix, ranges []netip.Prefix) bool {
	return slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Bits() <= inner.Bits() && p.Contains(inner.Addr()) })
}
