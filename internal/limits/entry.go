package limits

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"envoy-rls/internal/limits/secret"
)

// Entry is one key and value of a descriptor. Both are bytes, and need not be valid UTF-8.
type Entry struct {
	Key, Value string
}

// FormatEntries writes entries as key=value[,key=value...]. A key or value that holds a separator, a quote or anything
// unprintable is written as a Go string, so the text is safe in a terminal and [ParseEntries] reads it back exactly.
func FormatEntries(entries []Entry) string {
	texts := make([]string, len(entries))
	for i, e := range entries {
		texts[i] = quote(e.Key) + "=" + quote(secret.Shown(e.Value))
	}
	return strings.Join(texts, ",")
}

func quote(text string) string {
	quoted := strconv.Quote(text)
	if len(quoted) == len(text)+len(`""`) && !strings.ContainsAny(text, ",=") {
		return text
	}
	return quoted
}

// ParseEntries reads what [FormatEntries] writes. A value without quotes may also hold "=".
func ParseEntries(text string) ([]Entry, error) {
	var entries []Entry
	for rest, more := text, true; more; {
		var entry Entry
		var err error
		if entry, rest, err = cutEntry(rest); err != nil {
			return nil, fmt.Errorf("descriptor %q, entry %d: %w", text, len(entries)+1, err)
		}
		entries = append(entries, entry)
		rest, more = strings.CutPrefix(rest, ",")
	}
	return entries, nil
}

func cutEntry(text string) (e Entry, rest string, err error) {
	if e.Key, rest, err = cutField(text, "=,"); err != nil {
		return e, "", err
	}
	rest, hasValue := strings.CutPrefix(rest, "=")
	if !hasValue || strings.HasPrefix(text, "=") {
		return e, "", errors.New(`want key=value; write a value that holds a comma as key="a,b"`)
	}
	e.Value, rest, err = cutField(rest, ",")
	return e, rest, err
}

// cutField reads a key or a value. The rest is empty or starts with one of the separators.
func cutField(text, separators string) (field, rest string, err error) {
	if !strings.HasPrefix(text, `"`) {
		end := strings.IndexAny(text, separators)
		if end < 0 {
			end = len(text)
		}
		return text[:end], text[end:], nil
	}
	quoted, err := strconv.QuotedPrefix(text)
	if err != nil {
		return "", "", errors.New("a quote is not closed, or holds a bad escape")
	}
	if rest = text[len(quoted):]; rest != "" && !strings.ContainsAny(rest[:1], separators) {
		return "", "", errors.New("text follows a closing quote")
	}
	field, err = strconv.Unquote(quoted)
	return field, rest, err
}
