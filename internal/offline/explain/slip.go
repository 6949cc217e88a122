package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"envoy-rls/internal/config/spelling"
	"envoy-rls/internal/limits"
)

// slips explains a shape that would follow the chain but for small differences. Its kind is the least likely of them.
func slips(shape Shape, chain []*limits.Rule) (kind Kind, why string) {
	var whys []string
	for i, part := range shape {
		for _, compare := range []func(Part, *limits.Rule) (Kind, string, bool){keySlip, valueSlip} {
			slip, text, near := compare(part, chain[i])
			if !near {
				return "", ""
			}
			if slip != "" {
				kind = likeliest[max(slices.Index(likeliest, kind), slices.Index(likeliest, slip))]
				whys = append(whys, text)
			}
		}
	}
	return kind, strings.Join(whys, ", and ")
}

// keySlip and valueSlip report near, with no kind, where there is no difference.
func keySlip(p Part, r *limits.Rule) (kind Kind, why string, near bool) {
	switch {
	case p.Key == r.Key:
		return "", "", true
	case strings.EqualFold(p.Key, r.Key):
		return LetterCase, fmt.Sprintf("the key %q differs from %q in letter case", p.Key, r.Key), true
	}
	_, near = spelling.Closest(p.Key, []string{r.Key})
	return Spelling, fmt.Sprintf("its key is spelt %q, not %q", r.Key, p.Key), near
}

func valueSlip(p Part, r *limits.Rule) (kind Kind, why string, near bool) {
	path, _, hasQuery := strings.Cut(p.Value, "?")
	switch {
	case p.Open || Takes(r, p.Value):
		return "", "", true
	case hasQuery && Takes(r, path):
		return QueryString, fmt.Sprintf("the value %q has a query string, which Envoy leaves in :path", p.Value), true
	case Takes(caseless(r), strings.ToLower(p.Value)):
		return LetterCase, fmt.Sprintf("the value %q differs in letter case", p.Value), true
	}
	value, near := spelling.Closest(p.Value, r.Values)
	return Spelling, fmt.Sprintf("its value is spelt %q, not %q", r.Shown(value), p.Value), near
}

// caseless returns a selector that takes, in lower case, what r takes in any case.
func caseless(r *limits.Rule) *limits.Rule {
	folded := &limits.Rule{CIDRs: r.CIDRs, Regex: r.Regex}
	for _, value := range r.Values {
		folded.Values = append(folded.Values, strings.ToLower(value))
	}
	if r.Regex != nil {
		regex, _ := limits.CompileRegex("(?i)" + r.Regex.String()) // Nil if the flag makes it too large.
		folded.Regex = cmp.Or(regex, r.Regex)
	}
	return folded
}
