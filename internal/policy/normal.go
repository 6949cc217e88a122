package policy

import (
	"encoding/hex"
	"net/netip"
	"path"
	"strings"

	"envoy-rls/internal/limits/table"
)

// A client can spell most things in several ways that its server takes for the same. These functions give the one
// spelling by which it is matched and counted. None allocates for a text that is already normal.

// normalHost has no port, no final dot and no upper case.
func normalHost(host string) string {
	if colon := strings.LastIndexByte(host, ':'); colon > strings.LastIndexByte(host, ']') {
		host = host[:colon]
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}

// splitTarget cuts a request's target into its path and its query.
func splitTarget(target string) (rawPath, query string) {
	target, _, _ = strings.Cut(target, "#")
	rawPath, query, _ = strings.Cut(target, "?")
	return rawPath, query
}

// normalPath undoes what any common server would: escapes, backslashes, parameters after a ";", repeated slashes, dot
// segments, a final slash and upper case.
func normalPath(raw string) string {
	if raw == "" {
		return ""
	}
	text := strings.ReplaceAll(unescape(raw), `\`, "/")
	if strings.Contains(text, ";") {
		segments := strings.Split(text, "/")
		for i := range segments {
			segments[i], _, _ = strings.Cut(segments[i], ";")
		}
		text = strings.Join(segments, "/")
	}
	return strings.ToLower(path.Clean(text))
}

// unescape decodes each valid %XX. Unlike net/url it keeps the others, or one stray % would hide the rest.
func unescape(text string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	decoded := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		if text[i] == '%' && i+2 < len(text) {
			if longer, err := hex.AppendDecode(decoded, []byte(text[i+1:i+3])); err == nil {
				decoded, i = longer, i+2
				continue
			}
		}
		decoded = append(decoded, text[i])
	}
	return string(decoded)
}

// queryValue returns the first value of a parameter, decoded.
func queryValue(query, name string) string {
	decode := func(text string) string { return unescape(strings.ReplaceAll(text, "+", " ")) }
	for pair := range strings.SplitSeq(query, "&") {
		if key, value, _ := strings.Cut(pair, "="); decode(key) == name {
			return decode(value)
		}
	}
	return ""
}

// withoutBearer returns the token of an Authorization header, whose scheme may have any letter case and any spaces after it.
func withoutBearer(header string) string {
	scheme, token, _ := strings.Cut(header, " ")
	if strings.EqualFold(scheme, "bearer") {
		return strings.TrimLeft(token, " \t")
	}
	return header
}

// parseAddress reads an address, with or without a port, or the range that an IPv6 client is counted by. It returns the
// zero Prefix for anything else.
func parseAddress(text string) netip.Prefix {
	if bracketed, ok := strings.CutPrefix(text, "["); ok {
		text, _, _ = strings.Cut(bracketed, "]")
	} else if strings.Count(text, ":") == 1 {
		text, _, _ = strings.Cut(text, ":")
	}
	if prefix, ok := table.ParseRange(text); ok {
		return prefix
	}
	return netip.Prefix{}
}
