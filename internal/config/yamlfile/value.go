package yamlfile

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// Value is a scalar, a list or a mapping, with aliases resolved. It keeps only what a [Node] reads, in under a third of
// the memory of the YAML library's node, and a large file has millions.
type Value struct {
	text    string
	content []Value // a list's items, or a mapping's keys and values in turn
	line    int32
	kind    kind
	tag     tag
	style   style
}

type kind uint8

const (
	scalarKind kind = iota
	listKind
	mapKind
)

// tag is one of the YAML tags that change how a value is read.
type tag uint8

const (
	otherTag tag = iota
	nullTag
	mergeTag
	binaryTag
	boolTag
	intTag
	floatTag
)

var tagNames = []string{nullTag: "!!null", mergeTag: "!!merge", binaryTag: "!!binary", boolTag: "!!bool", intTag: "!!int", floatTag: "!!float"}

type style uint8

const (
	otherStyle    style = iota
	plainStyle          // no quotes and no tag
	blockStyle          // after a "|"
	combinedStyle       // made by [combined]
)

// ValueOf converts a tree that was built in memory. It must hold no aliases.
func ValueOf(n *yaml.Node) Value {
	v := withoutContent(n)
	for i, child := range n.Content {
		v.content[i] = ValueOf(child)
	}
	return v
}

// WithList returns a mapping with one more key, whose value is a list of items.
func (v Value) WithList(key string, items []Value) Value {
	v.content = slices.Concat(v.content, []Value{{text: key}, {kind: listKind, content: items}})
	return v
}

// withoutContent converts one node, and leaves room for its children.
func withoutContent(n *yaml.Node) Value {
	v := Value{text: n.Value, content: make([]Value, len(n.Content)), tag: tag(max(slices.Index(tagNames, n.ShortTag()), 0))}
	switch {
	case n.Kind == yaml.SequenceNode:
		v.kind = listKind
	case n.Kind == yaml.MappingNode:
		v.kind = mapKind
	case n.Style == 0:
		v.style = plainStyle
	case n.Style&yaml.LiteralStyle != 0:
		v.style = blockStyle
	}
	return v
}

// scalar gives the value back to the YAML library, to be decoded by its tag.
func (v *Value) scalar() *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: tagNames[v.tag], Value: v.text}
}
