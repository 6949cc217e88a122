package tablefile

import (
	"bufio"
	"bytes"
	"io"
	"slices"
	"strings"
	"unicode"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// newText gives UTF-8 whose lines end with a line feed, and lets its first headerSize bytes be peeked at.
func newText(data io.Reader) *bufio.Reader {
	return bufio.NewReaderSize(&lineFeeds{text: transform.NewReader(data, encoding.BOMOverride(transform.Nop))}, headerSize)
}

// lineFeeds turns both CRLF and a lone CR, which Excel for Mac writes, into LF.
type lineFeeds struct {
	text    io.Reader
	afterCR bool
}

func (l *lineFeeds) Read(p []byte) (int, error) {
	n, err := l.text.Read(p)
	kept := p[:0]
	for _, char := range p[:n] {
		switch {
		case char == '\r':
			kept = append(kept, '\n')
		case char != '\n' || !l.afterCR:
			kept = append(kept, char)
		}
		l.afterCR = char == '\r'
	}
	return len(kept), err
}

// whyNotText names what a file is that starts so, if it is no text.
func whyNotText(start []byte) public {
	firstLine, _, _ := bytes.Cut(start, []byte("\n"))
	switch {
	case bytes.HasPrefix(start, []byte("PK\x03\x04")), bytes.HasPrefix(start, []byte("\xd0\xcf\x11\xe0")):
		return "this is a spreadsheet's own file, or a ZIP archive; save the sheet as CSV in UTF-8"
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		return "this file is compressed with gzip; unpack it first"
	case bytes.Contains(firstLine, []byte{0}):
		return "this is no text, or UTF-16 without a byte order mark; save it as CSV in UTF-8"
	}
	return ""
}

// trim also drops the invisible characters that come with pasted text and with joined files.
func trim(cell string) string {
	return strings.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' })
}

func heading(cell string) string { return strings.ToLower(trim(cell)) }

func filled(cell string) bool { return trim(cell) != "" }

func blank(cells []string) bool { return !slices.ContainsFunc(cells, filled) }
