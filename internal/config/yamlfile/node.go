package yamlfile

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"envoy-rls/internal/config/spelling"
	"envoy-rls/internal/limits"
)

// Node is a value in a file, or the place of one that was left out. One that is not [Node.Given] reads as zero.
type Node struct {
	from  *origin
	name  string // what messages call it: usually its key
	line  int32
	value *Value // nil if left out
}

func (o *origin) node(name string, line int32, value *Value) Node {
	return Node{from: o, name: name, line: line, value: value}
}

// Name is the node's key.
func (n Node) Name() string { return n.name }

// Source is where the node's key is written or, if it was left out, its mapping.
func (n Node) Source() limits.Source { return n.from.source(int(n.line)) }

// Errorf records an error at the node.
func (n Node) Errorf(format string, args ...any) { n.from.reader.Errorf(n.Source(), format, args...) }

// Warnf records a warning at the node.
func (n Node) Warnf(format string, args ...any) { n.from.reader.Warnf(n.Source(), format, args...) }

// Reserve is [Reader.Reserve] for what is made from the node.
func (n Node) Reserve(bytes int64) bool { return n.from.reader.Reserve(n.Source(), bytes) }

// Within returns the node with a place added to the name of its file, for a tree that has no lines to be found by.
func (n Node) Within(place string) Node {
	n.from = &origin{reader: n.from.reader, name: n.from.name + " > " + place}
	return n
}

// Written reports whether the node's key is there, even with nothing after it.
func (n Node) Written() bool { return n.value != nil }

// Given reports whether the node is there and not null.
func (n Node) Given() bool { return n.Written() && n.value.tag != nullTag }

// Blank reports whether the node's key has nothing after it, not even the word null.
func (n Node) Blank() bool { return n.Written() && !n.Given() && n.value.text == "" }

// IsList reports whether the node is a list.
func (n Node) IsList() bool { return n.Given() && n.value.kind == listKind }

// IsMap reports whether the node is a mapping.
func (n Node) IsMap() bool { return n.Given() && n.value.kind == mapKind }

// IsBlock reports whether the node is text after a "|", whose lines are those of the file.
func (n Node) IsBlock() bool { return n.Given() && n.value.style == blockStyle }

// is reports whether the node is given and of this kind. Another kind is an error.
func (n Node) is(kind kind, want string) bool {
	if n.Given() && n.value.kind != kind {
		n.mustBe(want)
		return false
	}
	return n.Given()
}

func (n Node) mustBe(want string) {
	switch {
	case n.IsList():
		n.Errorf("%s must be %s, not a list", n.name, want)
	case n.IsMap():
		n.Errorf("%s must be %s, not a mapping", n.name, want)
	case n.name == rootName: // Most files that are not YAML read as one scalar, and may hold secrets, as a table's CSV does.
		n.Errorf("%s must be %s, not text", n.name, want)
	default:
		n.Errorf("%s must be %s, not %.80q", n.name, want, n.value.text)
	}
}

// Text returns a scalar as it was written: 010 and yes stay "010" and "yes".
func (n Node) Text() string {
	if !n.is(scalarKind, "text") {
		return ""
	}
	text := n.value.text
	if n.value.tag == binaryTag && n.value.scalar().Decode(&text) != nil {
		n.mustBe("base64")
	}
	return text
}

// booleans are those of YAML 1.1.
var booleans = map[string]bool{
	"true": true, "True": true, "TRUE": true, "false": false, "False": false, "FALSE": false,
	"yes": true, "Yes": true, "YES": true, "y": true, "Y": true, "no": false, "No": false, "NO": false, "n": false, "N": false,
	"on": true, "On": true, "ON": true, "off": false, "Off": false, "OFF": false,
}

// Bool reads true or false, yes or no, on or off.
func (n Node) Bool() bool {
	const want = "true or false"
	if !n.is(scalarKind, want) {
		return false
	}
	value, ok := booleans[n.value.text]
	if !ok {
		n.mustBe(want)
	}
	return value
}

// Uint reads a whole number within bounds.
func (n Node) Uint(least, most uint64) uint64 {
	if !n.is(scalarKind, "a whole number") {
		return 0
	}
	digits := strings.TrimPrefix(strings.ReplaceAll(n.value.text, "_", ""), "+")
	value, err := strconv.ParseUint(digits, 0, 64)
	if err != nil || value < least || value > most {
		n.mustBe(fmt.Sprintf("a whole number from %d to %d", least, most))
		return 0
	}
	if decimal, err := strconv.ParseUint(digits, 10, 64); err == nil && decimal != value {
		n.Warnf("%s is %d, because a leading 0 makes %s octal", n.name, value, digits)
	}
	return value
}

// Duration reads a length of time that is not negative.
func (n Node) Duration() time.Duration {
	const want = "a duration such as 500ms, 30s, 15m, 24h or 35d"
	if !n.is(scalarKind, want) {
		return 0
	}
	if number, inDays := strings.CutSuffix(n.value.text, "d"); inDays {
		if days, err := strconv.ParseUint(number, 10, 16); err == nil && days > 0 {
			return time.Duration(days) * 24 * time.Hour
		}
	}
	value, err := time.ParseDuration(n.value.text)
	if err != nil || value < 0 {
		n.mustBe(want)
		return 0
	}
	return value
}

// Choice reads the name of one of the choices, in any letter case.
func Choice[T fmt.Stringer](n Node, choices []T) (choice T) {
	if !n.is(scalarKind, "text") {
		return choice
	}
	choice, ok := limits.Choose(n.value.text, choices)
	if !ok {
		n.Errorf("unknown %s %.80q; %s", n.name, n.value.text, spelling.Hint(n.value.text, Names(choices)))
	}
	return choice
}

// Names returns what users write for each choice.
func Names[T fmt.Stringer](choices []T) []string {
	names := make([]string, len(choices))
	for i, c := range choices {
		names[i] = c.String()
	}
	return names
}

// List returns the items of a list. An empty item is an error, and is left out.
func (n Node) List() []Node {
	if !n.is(listKind, `a list (each item starts with "- ")`) {
		return nil
	}
	name := "an item of " + n.name
	items := make([]Node, 0, n.Len())
	for i := range n.value.content {
		value := &n.value.content[i]
		if item := n.from.node(name, value.line, value); item.Given() {
			items = append(items, item)
		} else {
			item.Errorf("%s is empty", name)
		}
	}
	return items
}

// Len is how many items a list has, and 0 for anything else.
func (n Node) Len() int {
	if !n.IsList() {
		return 0
	}
	return len(n.value.content)
}
