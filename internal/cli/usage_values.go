package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"envoy-rls/internal/admin"
	"envoy-rls/internal/limits/table"
)

// valueReader reads the values for @-, one a line, a page at a time.
type valueReader struct {
	lines *bufio.Scanner
	line  int
	ahead string // the next page's first
}

func newValueReader(input io.Reader) *valueReader {
	return &valueReader{lines: bufio.NewScanner(transform.NewReader(input, unicode.BOMOverride(transform.Nop)))}
}

// page returns some values, and whether more follow.
func (r *valueReader) page() (values []string, more bool, err error) {
	const pageBytes = 128 << 10 // within the API's bound on a body, however they are escaped
	size := 0
	if r.ahead != "" {
		values = append(values, r.ahead)
	}
	for r.lines.Scan() {
		r.line++
		value := strings.TrimSpace(r.lines.Text())
		if value == "" {
			continue
		}
		if err := table.CheckText(value); err != nil {
			return nil, false, fmt.Errorf("line %d of standard input %w", r.line, err)
		}
		if size > pageBytes || len(values) == admin.UsagePage {
			r.ahead = value
			return values, true, nil
		}
		values = append(values, value)
		size += len(value)
	}
	if err := r.lines.Err(); err != nil {
		return nil, false, fmt.Errorf("read line %d of standard input: %w", r.line+1, err)
	}
	if values == nil {
		return nil, false, errors.New("standard input has no values")
	}
	return values, false, nil
}
