package yamlfile

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

var soundLines = []string{
	1: "domain: d",
	"descriptors:",
	"  - key: a",
	"    rate_limit: {unit: minute, requests_per_unit: 1}",
	"",
	"  # why",
	"  - key: b",
	`    value: "x"`,
	"    rate_limit:",
	"      unit: hour",
	"      requests_per_unit: 2",
	"",
	"  - key: c",
	"    values: [",
	`      "a",`,
	`      "b",`,
	`      "c" ]`,
	"    exempt: true",
}

func TestASyntaxErrorNamesTheLineThatHoldsIt(t *testing.T) {
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	for _, c := range []struct {
		line       int
		text, want string
	}{
		{1, "domain: {d", "expected ',' or '}'"},
		{1, "\tdomain: d", "indent with spaces"},
		{1, "domain d", "a colon and a space"},
		{2, "descriptors", "could not find expected ':'"},
		{3, "  - key: a: b", "quote a value that holds a colon"},
		{4, "    rate_limit: {unit: minute, requests_per_unit: 1", "expected ',' or '}'"},
		{4, "    rate_limit: {unit: minute, requests_per_unit: 1}}", "expected key"},
		{4, "    rate_limit: *nothing", "unknown anchor"},
		{7, "\t- key: b", "indent with spaces"},
		{7, " - key: b", "indentation"},
		{7, "  - key b", "a colon and a space"},
		{8, `    value: "x`, "close the quote"},
		{8, `    value: 'x`, "close the quote"},
		{8, `    value: "\d"`, "single quotes"},
		{8, "    value: @x", "quote a value"},
		{8, "    value: [x", "expected ',' or ']'"},
		{8, "    value: \x01", "control characters"},
		{10, "      unit:hour", "a colon and a space"},
		{11, "\trequests_per_unit: 2", "indent with spaces"},
		{11, "       requests_per_unit: 2", "indentation"},
		{11, "     requests_per_unit: 2", "indentation"},
		{11, "      requests_per_unit 2", "could not find expected ':'"},
		{13, "  key: c", "indentation"},
		{16, `      "b"`, "expected ',' or ']'"},
		{17, `      "c"`, "expected ',' or ']'"},
		{18, "    exempt: {true", "expected ',' or '}'"},
	} {
		lines := slices.Clone(soundLines)
		lines[c.line] = c.text
		clean := strings.Join(lines[1:], "\n")
		wide, err := utf16.String(clean)
		require.NoError(t, err)
		for _, text := range []string{clean, clean + "\n", "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"), wide} {
			_, _, fault := parse([]byte(text))
			require.NotNil(t, fault, c.text)
			assert.Equal(t, c.line, fault.line, "%q: %s", c.text, fault.message)
			assert.Contains(t, fault.message, c.want, c.text)
		}
	}
}

func TestABadByteHasItsLine(t *testing.T) {
	_, _, fault := parse([]byte("a: 1\nb: caf\xe9\nc: 3\n"))
	assert.Equal(t, 2, fault.line)
	assert.Contains(t, fault.message, "save the file as UTF-8")
}
