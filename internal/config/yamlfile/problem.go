package yamlfile

import (
	"fmt"
	"slices"
	"strings"

	"envoy-rls/internal/limits"
)

// Severity says whether a problem keeps a file from being used.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Problem is something wrong or doubtful at one place.
type Problem struct {
	Source   limits.Source
	Severity Severity
	Message  string // the cause and, where one is known, the fix
}

// String gives "file:line: severity: message".
func (p Problem) String() string { return fmt.Sprintf("%s: %s: %s", p.Source, p.Severity, p.Message) }

// Problems is a list of problems.
type Problems []Problem

// Errors returns the problems that keep a file from being used.
func (ps Problems) Errors() Problems { return ps.only(Error) }

// Warnings returns the others.
func (ps Problems) Warnings() Problems { return ps.only(Warning) }

func (ps Problems) only(severity Severity) Problems {
	return slices.DeleteFunc(slices.Clone(ps), func(p Problem) bool { return p.Severity != severity })
}

// String gives one problem a line.
func (ps Problems) String() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}
