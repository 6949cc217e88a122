package cli

import (
	"io"

	"envoy-rls/internal/config"
)

// problem is a [config.Problem] as --json shows it.
type problem struct {
	File     string `json:"file"`
	Line     int    `json:"line,omitempty"`
	Severity string `json:"severity"`
	Message  string `json:"message"`

	text string
}

func newProblems(problems config.Problems) []problem {
	all := make([]problem, len(problems))
	for i, p := range problems {
		all[i] = problem{p.Source.File, p.Source.Line, string(p.Severity), p.Message, p.String()}
	}
	return all
}

func writeProblems(w io.Writer, problems []problem) {
	for _, p := range problems {
		printLine(w, "%s", p.text)
	}
}
