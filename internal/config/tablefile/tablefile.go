// Package tablefile reads a table from CSV, as billing exports and spreadsheets write it, and compares what it holds
// with what rules use.
//
// It opens no file, and knows nothing of where a table is kept.
package tablefile

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
)

const (
	maxErrors  = 20       // after which the rest of a file is not read
	headerSize = 64 << 10 // the bytes within which the header must end
)

// MaxColumns is how many columns a file may have.
const MaxColumns = 256

// ErrTooLarge refuses a file of more than [table.MaxBytes].
var ErrTooLarge = fmt.Errorf("a table's CSV may have at most %d MiB", table.MaxBytes>>20)

// Sheet is a CSV file that has been read. Whether it is fit for use also depends on the rules: see [Sheet.Check].
type Sheet struct {
	Table *table.Table // nil if the file has errors whatever the rules

	file       string
	problems   yamlfile.Problems
	headerLine int
	columns    []column
	uses       uses
}

// column is one that is neither value, group, parent nor expires, and so may hold a limit's amounts.
type column struct {
	name     string
	position int
	// The first cell that is no amount, if any. The column is then left out: it is a mistake if a rule uses it, and
	// otherwise one of the many that an export has, such as a company's name.
	misfit     message // it completes a sentence that starts with the name
	misfitLine int
}

func (c *column) leftOut() bool { return !c.misfit.empty() }

// reader makes a sheet, row by row.
type reader struct {
	yamlfile.Reader
	Sheet
	separator rune
	header    []string
	errors    int

	rows  *table.Editor
	seen  []seenValue // to find where a duplicate was first
	seed  maphash.Seed
	mixed bool // a column that is left out has put amounts into earlier rows
}

type seenValue struct{ hash, line uint32 }

// Read reads CSV in UTF-8 or, after a byte order mark, UTF-16. file names it in problems.
func Read(file string, data io.Reader) *Sheet {
	r := reader{Sheet: Sheet{file: file, uses: uses{}}, rows: new(table.Table).Edit(), seed: maphash.MakeSeed()}
	bounded := &io.LimitedReader{R: data, N: table.MaxBytes + 1}
	text := bufio.NewReaderSize(transform.NewReader(bounded, unicode.BOMOverride(transform.Nop)), headerSize)
	r.separator = findSeparator(text)
	r.readAll(newCSV(text, r.separator))
	if bounded.N == 0 {
		return &Sheet{problems: yamlfile.Problems{{Source: r.at(0), Severity: yamlfile.Error, Message: ErrTooLarge.Error()}}}
	}
	sheet := r.Sheet
	if sheet.problems = r.Problems(); !r.Failed() {
		sheet.Table = r.withoutLeftOut(r.rows.Table())
	}
	return &sheet
}

// newCSV leaves LazyQuotes off. With it, a space after a closing quote would be no error, but the cell would run on to
// the next quote and swallow the rows between.
func newCSV(text io.Reader, separator rune) *csv.Reader {
	c := csv.NewReader(text)
	c.Comma, c.FieldsPerRecord, c.ReuseRecord, c.TrimLeadingSpace = separator, -1, true, separator != '\t'
	return c
}

// findSeparator returns the separator with which some row near the start has a cell that says "value".
func findSeparator(text *bufio.Reader) rune {
	start, _ := text.Peek(headerSize) // Reading on meets the error again, or the end.
	for _, separator := range ",;\t|" {
		for rows := newCSV(bytes.NewReader(start), separator); ; {
			cells, err := rows.Read()
			if err != nil {
				break
			}
			if len(cells) > 1 && slices.ContainsFunc(cells, func(cell string) bool { return heading(cell) == "value" }) {
				return separator
			}
			if !blank(cells) && !namesSeparator(cells, separator) {
				break
			}
		}
	}
	return ','
}

func heading(cell string) string { return strings.ToLower(strings.TrimSpace(cell)) }

func blank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}

// namesSeparator reports whether a row is the "sep=;" that some exports start with, for Excel.
func namesSeparator(cells []string, separator rune) bool {
	return heading(cells[0]) == "sep=" && blank(cells[1:]) || len(cells) == 1 && cells[0] == "sep="+string(separator)
}

func (r *reader) readAll(rows *csv.Reader) {
	for r.errors < maxErrors {
		cells, err := rows.Read()
		if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
			r.fail(syntax.StartLine, `%v; if there is a space before or after a cell's quotes, remove it; `+
				`otherwise put a cell that holds a quote in quotes, and write that quote as ""`, syntax.Err)
			return
		}
		switch {
		case errors.Is(err, io.EOF) && r.header == nil:
			r.fail(0, `the file is empty; a table without rows still has the line "value"`)
			return
		case errors.Is(err, io.EOF):
			return
		case err != nil:
			r.fail(0, "%v", err)
			return
		}
		line, _ := rows.FieldPos(0)
		switch {
		case blank(cells), r.header == nil && namesSeparator(cells, r.separator):
		case r.header == nil:
			if r.readHeader(cells, line); r.Failed() {
				return
			}
		default:
			r.readRow(cells, line)
		}
		if err := r.rows.Fits(); err != nil {
			r.fail(line, "%v", err)
			return
		}
	}
	r.fail(0, "the file was read no further than its first %d errors", maxErrors)
}

func (s *Sheet) at(line int) limits.Source { return limits.Source{File: s.file, Line: line} }

// fail takes its arguments as [messagef] does.
func (r *reader) fail(line int, format string, args ...any) {
	r.errors++
	r.Add(messagef(format, args...).problem(yamlfile.Error, r.at(line)))
}

func (r *reader) readHeader(cells []string, line int) {
	if r.headerLine = line; len(cells) > MaxColumns {
		r.fail(line, "the first row has %d cells, and the most is %d; do the lines end with a line feed?", len(cells), MaxColumns)
		return
	}
	for i, cell := range cells {
		name := heading(cell)
		switch err := table.CheckText(strings.TrimSpace(cell)); {
		case name == "": // Spreadsheets add such columns. A row may have nothing there.
		case strings.ContainsAny(name, "\r\x00"):
			r.fail(line, "the header %.40q %v; save the file as CSV in UTF-8, with LF or CRLF line ends", cell, err)
		case slices.Contains(r.header, name):
			r.fail(line, "two columns are named %.80q", name)
		case name != "value" && name != "group" && name != "parent" && name != "expires":
			r.columns = append(r.columns, column{name: name, position: i})
		}
		r.header = append(r.header, name)
	}
	if !slices.Contains(r.header, "value") && !r.Failed() {
		r.fail(line, `the first row must name the columns, and one of them "value"; it has %.80q`, strings.Join(cells, string(r.separator)))
	}
}

func (r *reader) readRow(cells []string, line int) {
	var row table.Row
	before := r.errors
	for i, cell := range cells {
		var err error
		switch cell = strings.TrimSpace(cell); {
		case cell == "":
		case i >= len(r.header) || r.header[i] == "":
			r.fail(line, "cell %d, %.40q, is in no named column; a cell that holds a %q must be in quotes", i+1, cell, r.separator)
			return
		case r.header[i] == "value":
			row.Value, err = r.readValue(cell, line)
		case r.header[i] == "group":
			row.Group, err = strings.ToLower(cell), table.CheckText(cell)
		case r.header[i] == "parent":
			row.Parent, _, err = parseValue(cell)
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
	if r.errors == before {
		r.add(r.withAmounts(row, cells, line), line)
	}
}

func (r *reader) readValue(cell string, line int) (string, error) {
	value, doubt, err := parseValue(cell)
	if !doubt.empty() {
		r.Add(doubt.problem(yamlfile.Warning, r.at(line)))
	}
	if err == nil && heading(cell) == "value" {
		err = errors.New("repeats the header; if files were joined, keep only the first one's")
	}
	return value, err
}

func (r *reader) withAmounts(row table.Row, cells []string, line int) table.Row {
	for i := range r.columns {
		c := &r.columns[i]
		if c.position >= len(cells) || c.leftOut() || blank(cells[c.position:c.position+1]) {
			continue
		}
		cell := strings.TrimSpace(cells[c.position])
		if amount, err := parseAmount(cell, r.separator == ';'); err == nil {
			row = row.WithAmount(c.name, amount)
		} else {
			c.misfit, c.misfitLine = messagef("%.40q %v", cell, err), line
			r.mixed = r.mixed || len(r.seen) > 0
		}
	}
	return row
}

func (r *reader) add(row table.Row, line int) {
	own := seenValue{uint32(maphash.String(r.seed, row.Value)), uint32(line)}
	if r.rows.Apply(row.Record()) {
		first := r.seen[slices.IndexFunc(r.seen, func(s seenValue) bool { return s.hash == own.hash })]
		r.fail(line, "the value %.80q already has a row, on line %d", row.Value, first.line)
	}
	r.seen = append(r.seen, own)
	r.uses.add(row, line)
}

// withoutLeftOut takes out the amounts that columns gave before they proved to hold something else.
func (r *reader) withoutLeftOut(t *table.Table) *table.Table {
	if !r.mixed {
		return t
	}
	edit := t.Edit()
	for row := range t.All {
		kept := row.WithoutAmounts()
		for name, amount := range row.Amounts {
			if !r.column(name).leftOut() {
				kept = kept.WithAmount(name, amount)
			}
		}
		if kept != row {
			edit.Apply(kept.Record())
		}
	}
	return edit.Table()
}

func (s *Sheet) column(name string) *column {
	return &s.columns[slices.IndexFunc(s.columns, func(c column) bool { return c.name == name })]
}
