// Package desc turns a client's descriptor into text that is safe to keep and to show: bounded in length, printable,
// with secrets masked, and without any value if the operator wants none kept. It knows nothing of where the text goes.
package desc

import (
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"envoy-rls/internal/limits"
)

// MaxLength is how many bytes of a domain, or of a descriptor's text, are kept.
const MaxLength = 1024

// Hidden stands in for a value that the operator wants kept out.
const Hidden = "(hidden)"

// Text describes one descriptor. It shares no memory with the call that it was made from.
type Text struct {
	Domain     string `json:"domain"`
	Descriptor string `json:"descriptor"`
	OwnLimit   string `json:"own_limit,omitempty"` // the limit that the descriptor brought with it
	Cut        bool   `json:"cut,omitempty"`       // it was longer than MaxLength
	Hidden     bool   `json:"hidden,omitempty"`    // its values were left out

	// Args names the descriptor to the commands, quoted for a POSIX shell. It is empty if Cut or Hidden, since the text
	// would then name some other descriptor.
	Args string `json:"args,omitempty"`
}

func describe(domain string, d *limits.Descriptor, entries []limits.Entry) (t Text) {
	t.Domain = t.bound(Printable(head(domain, MaxLength+1)))
	t.Descriptor = t.bound(limits.FormatEntries(firstEntries(entries)))
	if d.Limit.Unit != 0 {
		t.OwnLimit = d.Limit.String()
	}
	if !t.Cut && t.Domain == domain {
		t.Args = t.args()
	}
	return t
}

func (t *Text) args() string {
	var args []string
	if t.OwnLimit != "" {
		args = append(args, "--own-limit", t.OwnLimit)
	}
	if strings.HasPrefix(t.Domain, "-") || strings.HasPrefix(t.Descriptor, "-") {
		args = append(args, "--")
	}
	return shellescape.QuoteCommand(append(args, t.Domain, t.Descriptor))
}

// String gives Args, or else what is known and why it cannot be pasted. Either is harmless in a shell.
func (t Text) String() string {
	if t.Args != "" {
		return t.Args
	}
	text := shellescape.QuoteCommand([]string{t.Domain, t.Descriptor})
	if t.Cut {
		text += " (cut short)"
	}
	return text
}

// bound returns a copy of at most MaxLength bytes of text, and notes if that is not all.
func (t *Text) bound(text string) string {
	if len(text) <= MaxLength {
		return strings.Clone(text)
	}
	t.Cut = true
	return strings.ToValidUTF8(text[:MaxLength], "") + "..."
}

// firstEntries returns just enough of entries to overflow MaxLength, so that a huge descriptor is no more work than a
// long one.
func firstEntries(entries []limits.Entry) []limits.Entry {
	var first []limits.Entry
	room := MaxLength + 1
	for _, e := range entries {
		first = append(first, limits.Entry{Key: head(e.Key, room), Value: head(e.Value, room)})
		if room -= len(e.Key) + len("=") + len(e.Value); room <= 0 {
			break
		}
	}
	return first
}

func head(text string, n int) string { return text[:min(len(text), n)] }

// Printable returns text as it is if a terminal would only print it, and else as a Go string.
func Printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) || r == '\uFFFD' }) {
		return strconv.Quote(text)
	}
	return text
}
