// Package tablefile reads a table from CSV, as billing exports and spreadsheets write it, or from a list, as blocklists
// are published. It compares what the table holds with what rules use.
//
// It opens no file, and knows nothing of where a table is kept.
//
// # CSV
//
// One row names the columns, in any order and letter case. Commas, semicolons, tabs or | separate the cells. These make
// no difference:
//
//   - A byte order mark; LF, CRLF or CR line ends; spaces around a cell's text; empty rows; columns without a heading.
//   - Up to 20 lines of title above the header. If a line of it has several cells, put an empty row below it.
//   - Thousands separators, as in "5,000,000", and exponents, as in 5.00E+06.
//   - The form of a date, if it can be read only one way: 2037-06-30, 30/06/2037, 6/30/2037 5:00 PM, 30 Jun 2037 or a
//     Unix time. With dots the day comes first.
//
// These are errors, since a row would be lost or wrong: a value twice, a cell that is no amount, a cell beyond the
// header's last, a space outside a cell's quotes, a last row of totals, and what a spreadsheet has spoilt or left open,
// such as a date 06/07/2027 or 46000, an ID made 1.2E+15, an amount made 1.23E+06, or #N/A.
//
// # Lists
//
// A list has one value a line. A value ends at a space, a tab, ,, ; or #, and the rest of the line is skipped. So are
// lines that start with #, ; or //. A value may come twice. Write a range as a prefix: a line with a first and a last
// address is an error.
package tablefile

import (
	"fmt"
	"hash/maphash"
	"io"
	"slices"

	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
)

const (
	maxErrors = 20        // after which the rest of a file is not read
	maxRow    = 256 << 10 // bytes

	rowOverhead = 24 // bytes of memory that a row takes, while it is read, beside its record
)

var rowTooLong = public(fmt.Sprintf("the row that starts here or just below is longer than %d KiB", maxRow>>10))

// MaxColumns is how many columns a file may have.
const MaxColumns = 256

// ErrTooLarge refuses a file of more than [table.MaxBytes].
var ErrTooLarge = fmt.Errorf("a table's CSV may have at most %d MiB", table.MaxBytes>>20)

// Sheet is a file that has been read. Whether it is fit for use also depends on the rules: see [Sheet.Check].
type Sheet struct {
	Table *table.Table // nil if the file has errors whatever the rules

	file       string
	problems   yamlfile.Problems
	headerLine int
	columns    []column
	uses       uses

	// The first value that no address could match, if there is one.
	notAddress     string
	notAddressLine int
	listHint       public
}

// column is one that is none of ownColumns, and so may hold a limit's amounts.
type column struct {
	name     string
	position int
	// The first cell that is no amount, if any. The column is then left out: it is a mistake if a rule uses it, and
	// otherwise one of the many that an export has, such as a company's name.
	misfit     message // it completes a sentence that starts with the name
	misfitLine int

	greatest     uint64 // of its amounts
	greatestLine int
}

func (c *column) leftOut() bool { return !c.misfit.empty() }

// reader makes a sheet, row by row.
type reader struct {
	yamlfile.Reader
	Sheet
	format Format
	rows   *table.Editor
	errors int
	ended  bool // the table has passed a bound

	// Of CSV.
	separator  rune
	header     []string // the columns' names, or "" for those that are not read
	headed     int      // how many columns there are up to the last that has a heading
	seen       []seenValue
	seed       maphash.Seed
	mixed      bool // a column that is left out has put amounts into earlier rows
	totalsLine int  // of the latest row, if that looks like a sum
}

// Read reads UTF-8 or, after a byte order mark, UTF-16. file names it in problems.
func Read(file string, data io.Reader, format Format) *Sheet {
	r := reader{Sheet: Sheet{file: file, uses: uses{}}, format: format, rows: new(table.Table).Edit(), seed: maphash.MakeSeed()}
	bounded := &io.LimitedReader{R: data, N: table.MaxBytes + 1}
	text := newText(bounded)
	start, _ := text.Peek(headerSize) // Reading on meets the error again, or the end.
	switch why := whyNotText(start); {
	case why != "":
		r.fail(0, "%s", why)
	case format.List:
		r.readList(text)
	default:
		r.readCSV(text, start)
	}
	if bounded.N == 0 {
		return &Sheet{problems: yamlfile.Problems{{Source: r.at(0), Severity: yamlfile.Error, Message: ErrTooLarge.Error()}}}
	}
	if r.errors >= maxErrors {
		r.fail(0, "the file was read no further than its first %d errors", maxErrors)
	}
	if !r.Failed() {
		r.Table = r.withoutLeftOut(r.rows.Table())
	}
	sheet := r.Sheet
	sheet.problems = r.Problems()
	if r.Failed() {
		sheet.Table = nil
	}
	return &sheet
}

func (r *reader) goesOn() bool { return r.errors < maxErrors && !r.ended }

func (s *Sheet) at(line int) limits.Source { return limits.Source{File: s.file, Line: line} }

// fail takes its arguments as [messagef] does.
func (r *reader) fail(line int, format string, args ...any) {
	r.errors++
	r.Add(messagef(format, args...).problem(yamlfile.Error, r.at(line)))
}

func (r *reader) readValue(cell string, line int) (string, error) {
	value, doubt, err := parseValue(cell)
	if !doubt.empty() {
		r.Add(doubt.problem(yamlfile.Warning, r.at(line)))
	}
	if err == nil && heading(cell) == r.format.headingOf("value") {
		err = errRepeatsHeader
	}
	if err == nil && r.notAddressLine == 0 && !matchesAddresses(value) {
		r.notAddress, r.notAddressLine = value, line
		if !r.format.List {
			r.listHint = r.orList()
		}
	}
	return value, err
}

// add reports whether the row's value had one already.
func (r *reader) add(row table.Row, line int) (had bool) {
	record := row.Record()
	if !r.Reserve(r.at(0), int64(len(record)+rowOverhead)) {
		r.ended = true
		return false
	}
	had = r.rows.Apply(record)
	r.uses.add(row, line)
	if err := r.rows.Fits(); err != nil {
		r.fail(line, "%v", err)
		r.ended = true
	}
	return had
}

// withoutLeftOut takes out the amounts that columns gave before they proved to hold something else.
func (r *reader) withoutLeftOut(t *table.Table) *table.Table {
	if !r.mixed || !r.Reserve(r.at(0), int64(t.Bytes())) {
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
