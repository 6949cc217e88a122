package rls

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

// The fields of HeaderValue.
const (
	headerName  = 1<<3 | nested
	headerValue = 2<<3 | nested
)

const (
	retryAfterHeader = "Retry-After"
	maxPolicies      = 8 // in RateLimit-Policy, so that no call makes a header too long for a proxy
)

// HeaderNames name the three headers that describe one limit.
type HeaderNames struct{ Limit, Remaining, Reset string }

// Draft06Headers are the names that the IETF draft had up to its sixth version.
var Draft06Headers = HeaderNames{"RateLimit-Limit", "RateLimit-Remaining", "RateLimit-Reset"}

func (s *Service) appendHeaders(b []byte, v *engine.Verdict) []byte {
	if v.RetryAfter > 0 {
		b = appendNumberHeader(b, responseHeader, retryAfterHeader, seconds(v.RetryAfter))
	}
	if s.UnitHeaders {
		b = appendUnitHeaders(b, v)
	}
	b = s.LimitHeaders.appendNearest(b, responseHeader, v)
	b = s.RequestHeaders.appendNearest(b, requestHeader, v)
	c := tightest(v)
	switch {
	case c == nil || s.Shadow:
		return b
	case v.Settings(c).Headers == limits.Draft11:
		return appendDraft11(b, v, c)
	case s.LimitHeaders != nil && *s.LimitHeaders == Draft06Headers: // Already there.
		return b
	default:
		return Draft06Headers.append(b, responseHeader, v, c)
	}
}

// nearestStatus picks as envoyproxy/ratelimit does: the last descriptor that refuses by itself, else the first with
// least left.
func nearestStatus(v *engine.Verdict) (nearest *engine.Outcome) {
	least := uint64(math.MaxUint32)
	for _, s := range v.Statuses {
		if c := s.Shown; c != nil && (c.Remaining() < least || s.Refused && c.Role == store.Enforced) {
			nearest, least = c, c.Remaining()
		}
	}
	return nearest
}

// tightest picks the limit for the draft headers: the one that refused the call, else the one with least left.
func tightest(v *engine.Verdict) (found *engine.Outcome) {
	if v.Code == engine.Refused {
		if advertised(v, v.Cause) {
			return v.Cause
		}
		return nil
	}
	for i := range v.Outcomes {
		if c := &v.Outcomes[i]; advertised(v, c) && (found == nil || c.Remaining() < found.Remaining()) {
			found = c
		}
	}
	return found
}

// advertised reports whether clients are to be told of a limit. They must not slow down for a shadow.
func advertised(v *engine.Verdict, c *engine.Outcome) bool {
	return v.Settings(c).Headers != limits.NoHeaders && c.Limit.Enforced() && c.Counted()
}

// appendNearest describes the descriptor that is nearest its limit, unless n is nil.
func (n *HeaderNames) appendNearest(b []byte, list tag, v *engine.Verdict) []byte {
	if n == nil {
		return b
	}
	if c := nearestStatus(v); c != nil {
		return n.append(b, list, v, c)
	}
	return b
}

func (n *HeaderNames) append(b []byte, list tag, v *engine.Verdict, c *engine.Outcome) []byte {
	b = appendNumberHeader(b, list, n.Limit, c.Limit.Amount)
	b = appendNumberHeader(b, list, n.Remaining, c.Remaining())
	return appendNumberHeader(b, list, n.Reset, resetSeconds(v, c))
}

// resetSeconds is the reset for a header. Beside a Retry-After it is never earlier than that, or a client who went by it
// would be refused again.
func resetSeconds(v *engine.Verdict, c *engine.Outcome) uint64 {
	return seconds(max(c.ResetIn(), v.RetryAfter))
}

// appendDraft11 gives the state of the tightest limit, and the terms of all, that one first.
func appendDraft11(b []byte, v *engine.Verdict, tightest *engine.Outcome) []byte {
	var names, policies []string
	add := func(c *engine.Outcome) {
		name := escape(publicName(c.Limit), breaksStructuredString)
		if advertised(v, c) && len(names) < maxPolicies && !slices.Contains(names, name) {
			names = append(names, name)
			policies = append(policies, policyOf(name, c.Limit))
		}
	}
	add(tightest)
	for i := range v.Outcomes {
		add(&v.Outcomes[i])
	}
	b = appendHeader(b, "RateLimit", fmt.Sprintf(`"%s";r=%d;t=%d`, names[0], tightest.Remaining(), resetSeconds(v, tightest)))
	return appendHeader(b, "RateLimit-Policy", strings.Join(policies, ", "))
}

func policyOf(name string, l *limits.Limit) string {
	if l.Algorithm.Traits().Places {
		return fmt.Sprintf(`"%s";q=%d;qu="concurrent-requests"`, name, l.Amount)
	}
	return fmt.Sprintf(`"%s";q=%d;w=%d`, name, l.Amount, seconds(l.Period()))
}

// publicName is a limit's name for clients. Unlike its label it is never the rule's path, which may list other
// clients' keys.
func publicName(l *limits.Limit) string {
	if l.Name != "" {
		return l.Name
	}
	return l.Rate.String()
}

func appendHeader(b []byte, name, value string) []byte {
	b, header := begin(b, responseHeader)
	return end(appendText(appendText(b, headerName, name), headerValue, value), header)
}

func appendNumberHeader(b []byte, list tag, name string, n uint64) []byte {
	b, header := begin(b, list)
	b, value := begin(appendText(b, headerName, name), headerValue)
	return end(end(strconv.AppendUint(b, n, 10), value), header)
}

// breaksQuotes reports whether r cannot stand between quotes in a header. Invalid UTF-8 reads as the replacement rune.
func breaksQuotes(r rune) bool {
	return r == '"' || r == '\\' || r == unicode.ReplacementChar || unicode.IsControl(r)
}

func breaksStructuredString(r rune) bool { return r > unicode.MaxASCII || breaksQuotes(r) }

// escape percent-encodes the runes that are unfit.
func escape(text string, unfit func(rune) bool) string {
	if !strings.ContainsFunc(text, unfit) {
		return text
	}
	var escaped []byte
	for _, r := range text {
		if !unfit(r) {
			escaped = append(escaped, string(r)...)
			continue
		}
		for _, b := range []byte(string(r)) {
			escaped = fmt.Appendf(escaped, "%%%02X", b)
		}
	}
	return string(escaped)
}
