package tablefile

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"envoy-rls/internal/config/spelling"
	"envoy-rls/internal/config/yamlfile"
)

const (
	headerSize = 64 << 10 // the bytes within which the header must end
	maxTitles  = 20       // lines above it
)

// layout is where a CSV file's header is.
type layout struct {
	separator rune
	above     []byte // whole lines
}

// findHeader looks near the start of a file for a row that has this heading, with any of the usual separators.
// If there is none, the first row will get the error.
func findHeader(start []byte, wanted string) layout {
	offset, titles := 0, 0
	for line := range bytes.Lines(start) {
		if filled(string(line)) {
			for _, separator := range ",;\t|" {
				cells, err := newCSV(bytes.NewReader(start[offset:]), separator).Read()
				if err == nil && slices.ContainsFunc(cells, func(cell string) bool { return heading(cell) == wanted }) {
					return layout{separator, start[:offset]}
				}
			}
			titles++
		}
		if titles > maxTitles {
			break
		}
		offset += len(line)
	}
	return layout{separator: ','}
}

// checkTitles refuses a line above the header that could be a row, as when a sheet was sorted together with its header.
// Nothing above an empty row is taken for one.
func (r *reader) checkTitles(above []string) {
	valueAt := slices.Index(r.header, "value")
	for i, text := range slices.Backward(above) {
		cells, err := newCSV(strings.NewReader(text), r.separator).Read()
		switch {
		case !filled(text), err == nil && blank(cells):
			return
		case err != nil, valueAt >= len(cells), !filled(cells[valueAt]), isRemark(cells[0]):
		case !blank(cells[:valueAt]) || !blank(cells[valueAt+1:]):
			r.fail(i+1, "this looks like a row, but the header is below it, on line %d; move the header to the top or, "+
				"if this is a title, put an empty row below it", r.headerLine)
			return
		case len(r.header) == 1:
			r.Add(messagef("%.40q is taken for a title, since it is above the header", cells[0]).problem(yamlfile.Warning, r.at(i+1)))
		}
	}
}

// isRemark knows a comment, a label such as "Exported:", and the "sep=;" that some exports start with, for Excel.
func isRemark(cell string) bool {
	cell = heading(cell)
	return strings.HasPrefix(cell, "#") || strings.HasSuffix(cell, ":") || strings.HasPrefix(cell, "sep=")
}

func (r *reader) readHeader(cells []string, line int) {
	r.headerLine = line
	for len(cells) > MaxColumns && !filled(cells[len(cells)-1]) {
		cells = cells[:len(cells)-1]
	}
	if len(cells) > MaxColumns {
		r.fail(line, "the first row has %d cells, and the most is %d", len(cells), MaxColumns)
		return
	}
	for i, cell := range cells {
		name := r.format.columnUnder(heading(cell))
		switch {
		case name == "":
			r.doubtHeading(heading(cell))
		case slices.Contains(r.header, name):
			r.fail(line, "two columns are named %.80q", heading(cell))
		case !slices.Contains(ownColumns, name):
			r.columns = append(r.columns, column{name: name, position: i})
		}
		r.header = append(r.header, name)
		if filled(cell) {
			r.headed = i + 1
		}
	}
	has := strings.Join(cells, string(r.separator))
	for _, name := range slices.Sorted(maps.Keys(r.format.Columns)) {
		if !slices.Contains(r.header, name) {
			r.fail(line, "no column has the heading %q that --column gives for %s; the first row has %.200q",
				public(r.format.Columns[name]), public(name), has)
		}
	}
	if !slices.Contains(r.header, "value") && !r.Failed() {
		r.fail(line, `the first row must name the columns, and one of them "value"; it has %.200q. `+
			"Give --column value=HEADING to take the values from another column, or --list for one value a line", has)
	}
}

// doubtHeading is for a column that is not read.
func (r *reader) doubtHeading(theirs string) {
	meant, near := spelling.Closest(theirs, slices.Concat(ownColumns, r.format.limitNames))
	if near && theirs != "" && r.format.Columns[meant] == "" {
		doubt := messagef("the column %.80q is not read; if it is %s, say so with --column", theirs, public(meant))
		r.Add(doubt.problem(yamlfile.Warning, r.at(r.headerLine)))
	}
}
