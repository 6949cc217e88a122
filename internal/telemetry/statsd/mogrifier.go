package statsd

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Mogrifier moves parts of a statistic's name into DogStatsD tags.
type Mogrifier struct {
	pattern *regexp.Regexp
	name    string
	tags    []string // key:value
}

// ReadMogrifiers reads DOG_STATSD_MOGRIFIER_<NAME>_PATTERN, _NAME and _TAGS for each of the names.
func ReadMogrifiers(names []string, getenv func(string) string) ([]Mogrifier, error) {
	mogrifiers := make([]Mogrifier, len(names))
	for i, name := range names {
		var err error
		if mogrifiers[i], err = readMogrifier("DOG_STATSD_MOGRIFIER_"+strings.ToUpper(name), getenv); err != nil {
			return nil, err
		}
	}
	return mogrifiers, nil
}

func readMogrifier(prefix string, getenv func(string) string) (m Mogrifier, err error) {
	for _, required := range []string{"_PATTERN", "_NAME"} {
		if getenv(prefix+required) == "" {
			return m, fmt.Errorf("%s%s is not set", prefix, required)
		}
	}
	m.name = getenv(prefix + "_NAME")
	if m.pattern, err = regexp.Compile(getenv(prefix + "_PATTERN")); err != nil {
		return m, fmt.Errorf("%s_PATTERN: %w", prefix, err)
	}
	m.tags = strings.FieldsFunc(getenv(prefix+"_TAGS"), func(r rune) bool { return r == ',' })
	for _, tag := range m.tags {
		if key, value, _ := strings.Cut(tag, ":"); key == "" || value == "" {
			return m, fmt.Errorf("%s_TAGS: %q is not key:value", prefix, tag)
		}
	}
	return m, nil
}

func mogrify(mogrifiers []Mogrifier, stat string) (name string, tags []string) {
	for _, m := range mogrifiers {
		groups := m.pattern.FindStringSubmatch(stat)
		if groups == nil {
			continue
		}
		for _, tag := range m.tags { // A comma in a client's value would start a tag of the client's choosing.
			tags = append(tags, strings.ReplaceAll(expand(tag, groups), ",", "_"))
		}
		return expand(m.name, groups), tags
	}
	return stat, nil
}

var placeholder = regexp.MustCompile(`\$\d+`)

// expand differs from [regexp.Regexp.Expand] in that "$1_total" is the first group and then "_total".
func expand(template string, groups []string) string {
	return placeholder.ReplaceAllStringFunc(template, func(text string) string {
		if n, err := strconv.Atoi(text[1:]); err == nil && n < len(groups) {
			return groups[n]
		}
		return text
	})
}
