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
