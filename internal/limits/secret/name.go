// Package secret says which values are credentials, and gives the form in which one may be shown or stored: its last
// characters and its digest. It also lets that form, or a digest alone, take the value's place in an operator's command.
//
// It knows no rule or table.
package secret

import (
	"slices"
	"strings"
)

// A name is judged by how it ends, so token_type, tokens and Envoy's generic_key are not credentials.
var (
	credentialWords = []string{
		"authorization", "cookie", "cookies", "token", "secret", "password", "passwd", "credential", "credentials", "bearer", "jwt",
		"session", "sessionid",
	}
	kindsOfKey = []string{
		"api", "access", "app", "auth", "client", "consumer", "license", "licence", "private", "secret", "session", "subscription", "functions",
	}
)

// Named reports whether a descriptor's key, a header or a query parameter is named like a credential. Letter case and
// separators do not matter.
func Named(name string) bool {
	const longest = 32 // of the endings, with room for separators
	letters := make([]byte, 0, longest)
	for _, c := range []byte(name[max(len(name)-longest, 0):]) {
		if lower := c | 0x20; 'a' <= lower && lower <= 'z' {
			letters = append(letters, lower)
		}
	}
	ending, words := strings.TrimSuffix(strings.TrimSuffix(string(letters), "header"), "value"), credentialWords
	if kind, isKey := strings.CutSuffix(ending, "key"); isKey {
		ending, words = kind, kindsOfKey
	}
	return slices.ContainsFunc(words, func(word string) bool { return strings.HasSuffix(ending, word) })
}

// InQuery reports whether a value is a path whose query has a parameter that is named like a credential. There "key" is
// one too.
func InQuery(value string) bool {
	_, query, _ := strings.Cut(value, "?")
	for parameter := range strings.SplitSeq(query, "&") {
		if name, text, _ := strings.Cut(parameter, "="); text != "" && (name == "key" || Named(name)) {
			return true
		}
	}
	return false
}
