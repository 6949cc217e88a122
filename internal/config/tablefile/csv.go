package tablefile

import (
	"bufio"
	"encoding/csv"
	"errors"
	"hash/maphash"
	"io"
	"regexp"
	"slices"
	"strings"

	"envoy-rls/internal/limits/table"
)

// newCSV leaves LazyQuotes off. With it, a space after a closing quote would be no error, but the cell would run on to
// the next quote and swallow the rows between.
func newCSV(text io.Reader, separator rune) *csv.Reader {
	c := csv.NewReader(text)
	c.Comma, c.FieldsPerRecord, c.ReuseRecord, c.TrimLeadingSpace = separator, -1, true, separator != '\t'
	return c
}

// readCSV is given the start of the text, which it must not have read yet.
func (r *reader) readCSV(text *bufio.Reader, start []byte) {
	layout := findHeader(start, r.format.headingOf("value"))
	r.separator = layout.separator
	titles := slices.Collect(strings.Lines(string(layout.above)))
	_, _ = text.Discard(len(layout.above)) // They are buffered.

	// The library keeps a whole row, at some 40 bytes a cell, so it gets only so much for each.
	const readAhead = 4096
	allowance := &io.LimitedReader{R: text}
	rows := newCSV(allowance, r.separator)
	line := len(titles)
	for r.goesOn() {
		allowance.N = maxRow + 2*readAhead
		cells, err := rows.Read()
		if allowance.N == 0 {
			r.fail(line+1, "%s; is a closing quote missing, or do the lines have no ends?", rowTooLong)
			return
		}
		if err != nil {
			r.endCSV(err, len(titles))
			return
		}
		line, _ = rows.FieldPos(0)
		line += len(titles)
		switch {
		case blank(cells):
		case r.headerLine > 0:
			r.readRow(cells, line)
		default:
			r.readHeader(cells, line)
			if r.Failed() {
				return
			}
			r.checkTitles(titles)
		}
	}
}

func (r *reader) endCSV(err error, titles int) {
	syntax, malformed := errors.AsType[*csv.ParseError](err)
	switch {
	case malformed:
		r.fail(titles+syntax.StartLine, `%v; if there is a space before or after a cell's quotes, remove it; `+
			`otherwise put a cell that holds a quote in quotes, and write that quote as ""%s`, syntax.Err, r.orList())
	case !errors.Is(err, io.EOF):
		r.fail(0, "%v", err)
	case r.headerLine == 0:
		r.fail(0, `the file is empty; a table without rows still has the line "value"`)
	case r.totalsLine > 0:
		r.fail(r.totalsLine, "the last row looks like a sum of the others; remove it or, if it is a real value, move it up")
	}
}

var totals = regexp.MustCompile(`(?i)^(grand )?(totals?|sum):?$`)

func (r *reader) readRow(cells []string, line int) {
	var row table.Row
	before := r.errors
	for i, cell := range cells {
		var err error
		switch cell = trim(cell); {
		case cell == "":
		case i >= len(r.header), i >= r.headed && couldBeThousands(cell):
			r.fail(line, "cell %d, %.40q, is in no named column; a cell that holds a %q must be in quotes%s", i+1, cell, r.separator, r.orList())
			return
		case r.header[i] == "value":
			row.Value, err = r.readValue(cell, line)
		case r.header[i] == "group":
			row.Group, err = strings.ToLower(cell), checkCell(cell)
		case r.header[i] == "parent":
			row.Parent, _, err = parseValue(cell)
		case r.header[i] == "starts":
			row.Starts, err = ParseStarts(cell)
		case r.header[i] == "expires":
			row.Expires, err = parseExpiry(cell)
		}
		if err != nil {
			r.fail(line, "%s %.40q %v", public(r.header[i]), cell, err)
		}
	}
	if row.Value == "" && r.errors == before {
		r.fail(line, "the row has no value")
	}
	if r.errors > before {
		return
	}
	whole := r.withAmounts(row, cells, line)
	r.totalsLine = 0
	if whole != row && row.Group == "" && totals.MatchString(row.Value) {
		r.totalsLine = line
	}
	r.addOnce(whole, line)
}

// couldBeThousands is true of what 5,000 leaves in the next column when it lacks its quotes.
func couldBeThousands(cell string) bool {
	return len(cell) == 3 && !strings.ContainsFunc(cell, notDigit)
}

// orList ends a message about a file that has shown no sign of columns.
func (r *reader) orList() public {
	if len(r.header) > 1 {
		return ""
	}
	return ". If the file has one value a line, with remarks after it, give --list"
}

func (r *reader) withAmounts(row table.Row, cells []string, line int) table.Row {
	for i := range r.columns {
		c := &r.columns[i]
		if c.position >= len(cells) || c.leftOut() || !filled(cells[c.position]) {
			continue
		}
		cell := trim(cells[c.position])
		amount, err := parseAmount(cell, r.separator == ';')
		if err != nil {
			c.misfit, c.misfitLine = messagef("%.40q %v", cell, err), line
			r.mixed = r.mixed || len(r.seen) > 0
			continue
		}
		row = row.WithAmount(c.name, amount)
		if amount > c.greatest && amount != table.Unlimited {
			c.greatest, c.greatestLine = amount, line
		}
	}
	return row
}

// seenValue finds where a duplicate was first, without keeping every value twice.
type seenValue struct{ hash, line uint32 }

func (r *reader) addOnce(row table.Row, line int) {
	own := seenValue{uint32(maphash.String(r.seed, row.Value)), uint32(line)}
	if r.add(row, line) {
		first := r.seen[slices.IndexFunc(r.seen, func(s seenValue) bool { return s.hash == own.hash })]
		r.fail(line, "the value %.80q already has a row, on line %d", row.Value, first.line)
	}
	r.seen = append(r.seen, own)
}
