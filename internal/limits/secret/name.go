// Package secret says which values are credentials, and gives the form in which one may be shown or stored: its last
// characters and its digest. It also lets that form, or a digest alone, take the value's place in an operator's command.
//
// It knows no rule or table.
package secret

import (
	"regexp"
	"strings"
)

// credentialName goes by how a name ends, so token_type, tokens and Envoy's generic_key are not secrets.
var credentialName = regexp.MustCompile(`(authorization|cookies?|token|secret|passw(or)?d|credentials?|bearer|jwt|session(id)?|` +
	`(api|access|app|auth|client|consumer|license|licence|private|secret|session|subscription|functions)key)(header|value)?$`)

// Named reports whether a descriptor's key, a header or a query parameter is named like a credential. Letter case and
// separators do not matter.
func Named(name string) bool {
	letters := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' {
			return r
		}
		return -1
	}, strings.ToLower(name))
	return credentialName.MatchString(letters)
}
