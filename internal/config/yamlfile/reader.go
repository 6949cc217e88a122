// Package yamlfile reads YAML that people write, and collects all that is wrong with it, each at its file and line.
//
// A method that meets the wrong kind of value records an error and returns the zero value, so callers read on without
// checking. Scalars, repeated keys and merges mean what they mean to gopkg.in/yaml.v2, with which envoyproxy/ratelimit
// reads its rules. The package knows no keys of any format.
package yamlfile

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"envoy-rls/internal/limits"
)

// The bounds on a file.
const (
	MaxSize  = 16 << 20 // bytes, both as written and with its aliases written out
	MaxDepth = 200      // of lists and mappings within each other

	maxListed = 200 // problems of each severity
)

// rootName is what problems call a document's outermost node.
const rootName = "the document"

// File is YAML text and where it came from.
type File struct {
	Name       string
	Data       []byte
	LineOffset int // the lines before Data, if it is embedded in another file

	admitted bool // its memory is reserved
}

// Reader reads any number of files and gathers their problems. The zero Reader is ready for use.
type Reader struct {
	problems Problems
	listed   map[Problem]bool
	counts   map[Severity]int
	budget   budget
}

// Errorf records an error.
func (r *Reader) Errorf(at limits.Source, format string, args ...any) {
	r.Add(Problem{Source: at, Severity: Error, Message: fmt.Sprintf(format, args...)})
}

// Warnf records a warning.
func (r *Reader) Warnf(at limits.Source, format string, args ...any) {
	r.Add(Problem{Source: at, Severity: Warning, Message: fmt.Sprintf(format, args...)})
}

// Add records a problem, once however many aliases lead to it.
func (r *Reader) Add(p Problem) {
	if r.listed == nil {
		r.listed, r.counts = map[Problem]bool{}, map[Severity]int{}
	}
	if r.listed[p] || r.counts[p.Severity] > maxListed {
		return
	}
	if r.counts[p.Severity]++; r.counts[p.Severity] > maxListed {
		p.Message, p.Redacted = fmt.Sprintf("only the first %d %ss are listed", maxListed, p.Severity), ""
	}
	r.listed[p] = true
	r.problems = append(r.problems, p)
}

// Failed reports whether any error has been recorded.
func (r *Reader) Failed() bool { return r.counts[Error] > 0 || r.budget.refused() }

// Problems returns what has been recorded, by file and line.
func (r *Reader) Problems() Problems {
	problems := slices.Clip(r.problems)
	if r.budget.refused() {
		problems = append(problems, r.budget.problem()) // Only now is it known how much the whole load needs.
	}
	return slices.SortedStableFunc(slices.Values(problems), func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Source.File, b.Source.File), cmp.Compare(a.Source.Line, b.Source.Line))
	})
}

// Documents returns the documents of a file that are not empty. A file with none is an error.
func (r *Reader) Documents(file File) []Node {
	if !r.admit(&file) {
		return nil
	}
	from := &origin{reader: r, name: file.Name, offset: file.LineOffset}
	roots, repeated, fault := parse(file.Data)
	if !r.Reserve(from.source(0), repeated) {
		return nil
	}
	var documents []Node
	for i, root := range roots {
		if node := from.node(rootName, root.line, &roots[i]); node.Given() {
			documents = append(documents, node)
		}
	}
	switch {
	case fault != nil:
		r.Errorf(from.source(fault.line), "%s", fault.message)
		// It comes with text copied from a web page.
		if before, _, found := bytes.Cut(file.Data, []byte("\u00a0")); found && strings.HasPrefix(fault.message, notYAML) {
			r.Errorf(from.source(bytes.Count(before, []byte("\n"))+1), "this line has a no-break space (U+00A0), which YAML does not take for a space")
		}
	case len(documents) == 0:
		r.Errorf(from.source(0), "the file is empty")
	}
	return documents
}

// Tree returns a document that was built in memory.
func (r *Reader) Tree(name string, root Value) Node {
	from := &origin{reader: r, name: name}
	return from.node(rootName, 0, &root)
}

// origin is the file that a node is in.
type origin struct {
	reader *Reader
	name   string
	offset int
}

func (o *origin) source(line int) limits.Source {
	return limits.Source{File: o.name, Line: o.offset + line}
}
