package replay

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

// timeFormat is the argument of %START_TIME(...)%, which has strftime's specifiers and some of Envoy's own.
type timeFormat struct {
	pattern string
	layout  string // empty for Unix time
}

type specifier struct{ pattern, layout string }

var specifiers = map[string]specifier{
	"%Y": {`\d{4}`, "2006"}, "%y": {`\d\d`, "06"}, "%m": {`\d\d`, "01"}, "%d": {`\d\d`, "02"}, "%e": {`[ \d]\d`, "_2"},
	"%b": {`\pL+`, "Jan"}, "%B": {`\pL+`, "January"}, "%a": {`\pL+`, "Mon"}, "%A": {`\pL+`, "Monday"},
	"%H": {`\d\d`, "15"}, "%I": {`\d\d`, "03"}, "%p": {`[AP]M`, "PM"}, "%M": {`\d\d`, "04"}, "%S": {`\d\d`, "05"},
	"%F": {`\d{4}-\d\d-\d\d`, time.DateOnly}, "%T": {`\d\d:\d\d:\d\d`, time.TimeOnly}, "%R": {`\d\d:\d\d`, "15:04"},
	"%z": {`[-+]\d{4}`, "-0700"}, "%Ez": {`[-+]\d\d:\d\d`, "-07:00"}, "%Z": {`[A-Z]+`, "MST"},
	"%s": {`\d+`, ""}, "%%": {"%", "%"},

	// Without their number of digits. Go reads a fraction after the seconds whether or not the layout has one.
	"%f": {`\d+`, "999999999"}, "%ES": {`\d\d(?:\.\d+)?`, "05"}, "%Ef": {`\d+`, "999999999"},
}

var specifierSyntax = regexp.MustCompile(`(?s)%(E?)[\d*#]*(.)|[^%]+`)

func parseTimeFormat(text string) (*timeFormat, error) {
	var f timeFormat
	unix := false
	for _, part := range specifierSyntax.FindAllStringSubmatch(text, -1) {
		s, known := specifiers["%"+part[1]+part[2]]
		if !strings.HasPrefix(part[0], "%") {
			s = specifier{regexp.QuoteMeta(part[0]), part[0]}
		} else if !known {
			return nil, fmt.Errorf("a time with %s cannot be read", part[0])
		}
		f.pattern += s.pattern
		f.layout += s.layout
		unix = unix || part[0] == "%s"
	}
	if unix {
		f.layout = ""
	}
	return &f, nil
}

// standard gives a time in a form that [parseTime] reads, if it can.
func (f *timeFormat) standard(text []byte) []byte {
	t, err := time.Parse(f.layout, string(text))
	if err != nil {
		return text
	}
	return t.AppendFormat(nil, time.RFC3339Nano)
}
