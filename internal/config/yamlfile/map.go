package yamlfile

import (
	"slices"

	"envoy-rls/internal/config/spelling"
)

// Map is a mapping with its merges applied and each key once.
type Map struct {
	Node
	Fields []Node // in the order written

	meant []string // keys that an error has already offered as a fix
}

// Map reads a mapping.
//
// As in yaml.v2, whatever comes later wins, even a merge (<<) over a key before it, and two mappings under one key are
// combined.
func (n Node) Map() *Map { return n.readMap(true) }

func (n Node) readMap(combine bool) *Map {
	m := &Map{Node: n}
	if n.is(mapKind, "a mapping (key: value)") {
		m.Fields = make([]Node, 0, len(n.value.content)/2)
		b := mapBuilder{Map: m, combine: combine, index: map[string]int{}}
		b.addPairs(n.value)
	}
	return m
}

// Get returns the value of a key, which may have been left out.
func (m *Map) Get(key string) Node {
	for _, field := range m.Fields {
		if field.name == key {
			return field
		}
	}
	return m.from.node(key, m.line, nil)
}

// Require is [Map.Get] for a key that must be there and not empty.
func (m *Map) Require(key string) Node {
	field := m.Get(key)
	switch {
	case m.Lacks(key) && !field.Written():
		m.Errorf("%s has no %q", m.name, key)
	case m.Lacks(key), field.Given() && field.value.kind == scalarKind && field.value.text == "":
		field.Errorf("%s is empty", key)
		field.value = nil
	}
	return field
}

// Lacks reports whether a key is not given, and no error about the mapping or a misspelling already says why.
func (m *Map) Lacks(key string) bool {
	return m.IsMap() && !m.Get(key).Given() && !slices.Contains(m.meant, key)
}

// Allow records an error for each key but these.
func (m *Map) Allow(keys ...string) {
	for _, field := range m.Fields {
		if !slices.Contains(keys, field.name) {
			m.Reject(field, keys)
		}
	}
}

// Reject records that a field is unknown, with the one of keys that was probably meant.
func (m *Map) Reject(field Node, keys []string) {
	if meant, ok := spelling.Closest(field.name, keys); ok {
		m.meant = append(m.meant, meant)
	}
	field.Errorf("unknown key %.80q; %s", field.name, spelling.Hint(field.name, keys))
}

type mapBuilder struct {
	*Map
	combine bool
	index   map[string]int // into Fields
}

func (b *mapBuilder) addPairs(mapping *Value) {
	written := map[string]int32{} // lines of the keys in this very mapping
	for pair := range slices.Chunk(mapping.content, 2) {
		key, value := &pair[0], &pair[1]
		if key.tag == mergeTag {
			if len(written) > 0 {
				b.warnOfLateMerge(key, value, written)
			}
			b.merge(b.from.node("a merge (<<)", key.line, value))
			continue
		}
		field := b.from.node(b.from.node("a key", key.line, key).Text(), key.line, value)
		if line, repeated := written[field.name]; repeated {
			field.Warnf("%.80q is also set at line %d, and the later one wins; is a \"- \" missing?", field.name, b.from.offset+int(line))
		}
		written[field.name] = key.line
		b.set(field)
	}
}

// warnOfLateMerge points out where yaml.v2 departs from YAML, in which a mapping's own keys always win.
func (b *mapBuilder) warnOfLateMerge(key, value *Value, written map[string]int32) {
	for _, source := range mergeSources(value) {
		for pair := range slices.Chunk(source.content, 2) {
			if _, own := written[pair[0].text]; own {
				b.from.node("", key.line, key).Warnf("this merge replaces the %.80q above it; put << first to keep that", pair[0].text)
			}
		}
	}
}

func (b *mapBuilder) merge(n Node) {
	sources := mergeSources(n.value)
	for i := len(sources) - 1; i >= 0; i-- { // The first of a list wins.
		if sources[i].kind == mapKind {
			b.addPairs(&sources[i])
		} else {
			n.mustBe("a mapping or a list of mappings")
		}
	}
}

func mergeSources(value *Value) []Value {
	if value.kind != listKind {
		return []Value{*value}
	}
	return value.content
}

func (b *mapBuilder) set(field Node) {
	i, present := b.index[field.name]
	if !present {
		b.index[field.name] = len(b.Fields)
		b.Fields = append(b.Fields, field)
		return
	}
	if earlier := b.Fields[i]; b.combine && earlier.IsMap() && field.IsMap() {
		field.value = combined(earlier.value, field.value)
	}
	b.Fields[i] = field
}

// combined returns a mapping that merges two. It stays flat however often a key is repeated.
func combined(earlier, later *Value) *Value {
	key, merges := Value{tag: mergeTag}, earlier.content
	if earlier.style != combinedStyle {
		merges = []Value{key, *earlier}
	}
	return &Value{kind: mapKind, style: combinedStyle, content: append(merges, key, *later)}
}
