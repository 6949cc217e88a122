package yamlfile

import (
	"bytes"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const notYAML = "not valid YAML: "

// Words of the YAML library's messages.
const (
	openQuote  = "found unexpected end of stream"
	strayColon = "mapping values are not allowed"
)

// syntaxFixes pairs such words with their usual cause.
var syntaxFixes = [][2]string{
	{"tab character", "indent with spaces"},
	{"cannot start any token", "indent with spaces, and quote a value that starts with @, % or `"},
	{"expected alphabetic or numeric", "quote a value that starts with * or &"},
	{"unknown anchor", "quote a value that starts with *"},
	{"unknown escape", "put a regex in single quotes"},
	{strayColon, "check the indentation, put a colon and a space after a key, and quote a value that holds a colon"},
	{"did not find expected key", "check the indentation of this line and those above it"},
	{"expected '-' indicator", "check the indentation of this line and those above it"},
	{"expected ',' or", "close each { and [, and within them quote a value that holds a brace or a bracket"},
	{openQuote, "close the quote that opens on this line"},
	{"UTF-8", "save the file as UTF-8"},
	{"control characters", "save the file as UTF-8"},
}

var syntaxError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

// complaint is an error of the YAML library. Its line is not that of the mistake, but near the start of whatever list,
// mapping or scalar the library was reading, if there is a line at all.
type complaint struct {
	line int
	text string // empty if there is no error
}

func complaintOf(err error) complaint {
	if err == nil {
		return complaint{}
	}
	parts := syntaxError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	return complaint{line, parts[2]}
}

// syntaxFault explains the error that a file gave.
func syntaxFault(data []byte, err error) *fault {
	line, text := locate(data)
	if text == "" { // The mistake is in the encoding of a UTF-16 file, which has no lines to speak of.
		return &fault{0, notYAML + complaintOf(err).text}
	}
	for _, fix := range syntaxFixes {
		if strings.Contains(text, fix[0]) {
			return &fault{line, notYAML + text + "; " + fix[1]}
		}
	}
	return &fault{line, notYAML + text}
}

var (
	lineBreak = regexp.MustCompile("\r\n?")
	keyEnd    = regexp.MustCompile(`:(\s|$)`)
	noContent = regexp.MustCompile(`^\s*(#|$)`)
)

// locate finds the line of a file that holds its mistake: the first after which the file can be cut off, and the
// library still complain just as it does of the whole.
func locate(body []byte) (line int, text string) {
	body, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), body)
	lines := bytes.SplitAfter(lineBreak.ReplaceAllLiteral(body, []byte("\n")), []byte("\n"))
	// The library gives no line for what starts on the very first, and has other words for a bad byte near the very end.
	const blank = "\n\n\n"
	try := func(count int) (c complaint, read int) {
		input := &lineReader{lines: lines[:count]}
		err := decode(io.MultiReader(strings.NewReader(blank), input, strings.NewReader(blank)), func(*yaml.Node) bool { return true })
		return complaintOf(err), input.begun
	}
	whole, line := try(len(lines))
	same := func(count int) bool {
		c, _ := try(count)
		return c == whole
	}

	step := 1 // The library reads only a little past a mistake, so the search starts where it stopped.
	for ; line-step > 0 && same(line-step); step *= 2 {
		line -= step
	}
	first := max(line-step, 0) + 1
	line = first + sort.Search(line-first, func(i int) bool { return same(first + i) })

	// Two mistakes show only further on.
	if before, _ := try(line - 1); before.text == openQuote {
		return before.line - len(blank), openQuote
	}
	above := line - 1
	for above > 0 && noContent.Match(lines[above-1]) {
		above--
	}
	if strings.HasPrefix(whole.text, strayColon) && above > 0 && !keyEnd.Match(lines[above-1]) && len(keyEnd.FindAll(lines[line-1], 2)) == 1 {
		return above, whole.text
	}
	return line, whole.text
}

// lineReader gives no more than a line at a time, to show how far its reader got.
type lineReader struct {
	lines [][]byte
	begun int
	rest  []byte // of the latest line
}

func (r *lineReader) Read(p []byte) (int, error) {
	for len(r.rest) == 0 {
		if r.begun == len(r.lines) {
			return 0, io.EOF
		}
		r.rest = r.lines[r.begun]
		r.begun++
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}
