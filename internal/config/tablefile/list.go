package tablefile

import (
	"bufio"
	"errors"
	"io"
	"net/netip"
	"strings"
	"unicode"

	"envoy-rls/internal/limits/table"
)

// readList takes one value a line. Published lists are merged from others, so a value may come twice.
func (r *reader) readList(text io.Reader) {
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxRow+1)
	line := 0
	for r.goesOn() && lines.Scan() {
		line++
		entry, rest := cutEntry(lines.Text())
		switch {
		case entry == "", heading(entry) == "value":
		case endsRange(entry, rest):
			r.fail(line, "%.80q is a range from one address to another; write it as a prefix, such as 10.0.0.0/8", trim(lines.Text()))
		default:
			r.readEntry(entry, line)
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		r.fail(line+1, "%s", rowTooLong)
	case err != nil:
		r.fail(0, "%v", err)
	case line == 0:
		r.fail(0, "the file is empty; a list without values still has a comment")
	}
}

func (r *reader) readEntry(entry string, line int) {
	value, err := r.readValue(entry, line)
	if err != nil {
		r.fail(line, "value %.40q %v", entry, err)
		return
	}
	r.add(table.Row{Value: value}, line)
}

// cutEntry returns a line's value, which is empty for a comment, and what follows it.
func cutEntry(line string) (entry, rest string) {
	line = trim(line)
	if strings.HasPrefix(line, "//") {
		return "", line
	}
	if end := strings.IndexFunc(line, endsEntry); end >= 0 {
		line, rest = line[:end], line[end:]
	}
	return strings.Trim(line, `"`), rest
}

func endsEntry(r rune) bool { return unicode.IsSpace(r) || r == '#' || r == ';' || r == ',' }

// endsRange reports whether an address is followed by a later one. To take the first alone would block too little.
func endsRange(entry, rest string) bool {
	if rest == "" {
		return false
	}
	next, _ := cutEntry(strings.TrimLeft(rest, " \t,-"))
	first, notFirst := netip.ParseAddr(entry)
	last, notLast := netip.ParseAddr(next)
	return notFirst == nil && notLast == nil && first.Is4() == last.Is4() && first.Less(last)
}
