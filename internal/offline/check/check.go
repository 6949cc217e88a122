// Package check finds mistakes before rules are deployed: in the rules themselves, and between them and Envoy's
// configuration. What is valid is package config's to say; this one finds what is valid and will not work as meant.
//
// It knows nothing of flags or terminals.
package check

import "envoy-rls/internal/config/yamlfile"

// report gathers problems, each once.
type report struct {
	yamlfile.Reader
	searches int
	strays   []stray
}

// maxSearches bounds the hints that take a pass over all the rules each, so that many mistakes do not take quadratic time.
const maxSearches = 50

// maySearch reports whether one more such hint may be worked out.
func (r *report) maySearch() bool {
	r.searches++
	return r.searches <= maxSearches
}
