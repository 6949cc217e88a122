package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// fault is why the rest of a file cannot be read.
type fault struct {
	line    int
	message string
}

var (
	tooDeep  = fmt.Sprintf("nested more than %d levels deep, or an anchor contains its own alias", MaxDepth)
	tooLarge = fmt.Sprintf("aliases make the file larger than %d MiB", MaxSize>>20)
)

// parse returns the documents of a file, up to the first that has a fault, and the weight that aliases add to them.
func parse(data []byte) (documents []Value, aliased int64, _ *fault) {
	c := converter{anchors: map[*yaml.Node]anchor{}}
	err := decode(bytes.NewReader(data), func(root *yaml.Node) bool {
		document, _ := c.convert(root, 0)
		if c.fault == nil {
			documents = append(documents, document)
			aliased = c.aliased
		}
		return c.fault == nil
	})
	if err != nil {
		return documents, aliased, syntaxFault(data, err)
	}
	return documents, aliased, c.fault
}

// decode gives each document's root to take, for as long as that returns true.
func decode(input io.Reader, take func(root *yaml.Node) bool) error {
	decoder := yaml.NewDecoder(input)
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil || !take(document.Content[0]) {
			return err
		}
	}
}

// converter turns the nodes of one file into values, in the order written, and holds the file to its bounds.
type converter struct {
	anchors map[*yaml.Node]anchor // those whose end has been reached
	size    int                   // of the file so far, with its aliases written out
	weight  int64                 // likewise
	aliased int64                 // the part of weight that is from aliases
	fault   *fault
}

// anchor is a value with a name, and what each alias of it adds to the file.
type anchor struct {
	Value
	size, height int
	weight       int64
}

// convert returns the value of a node that is depth levels down, and how many levels lie below it. After a fault the
// value is incomplete. It lets go of each child when done with it, so that the two trees need not both fit in memory.
func (c *converter) convert(n *yaml.Node, depth int) (v Value, height int) {
	if n.Kind == yaml.AliasNode {
		return c.resolve(n, depth)
	}
	sizeBefore, weightBefore := c.size, c.weight
	if !c.count(n, len(n.Value)+1, depth) {
		return Value{}, 0
	}
	c.weight += bytesPerNode + int64(len(n.Value))*bytesPerByte + int64(strings.Count(n.Value, "*"))*bytesPerPart
	v = withoutContent(n)
	v.line = int32(n.Line)
	for i, child := range n.Content {
		var below int
		v.content[i], below = c.convert(child, depth+1)
		height = max(height, below+1)
		n.Content[i] = nil
	}
	if n.Anchor != "" {
		c.anchors[n] = anchor{Value: v, size: c.size - sizeBefore, height: height, weight: c.weight - weightBefore}
	}
	return v, height
}

func (c *converter) resolve(alias *yaml.Node, depth int) (v Value, height int) {
	named, complete := c.anchors[alias.Alias]
	if !complete {
		c.fail(alias, tooDeep)
		return Value{}, 0
	}
	c.count(alias, named.size, depth+named.height)
	c.weight += named.weight
	c.aliased += named.weight
	v = named.Value
	v.line = int32(alias.Line)
	if v.tag == mergeTag {
		v.tag = otherTag // Only a << that is written out merges.
	}
	return v, named.height
}

// count adds to the file's size, and reports whether it is still within bounds.
func (c *converter) count(n *yaml.Node, size, depth int) bool {
	c.size += size
	switch {
	case depth > MaxDepth:
		c.fail(n, tooDeep)
	case c.size > MaxSize:
		c.fail(n, tooLarge)
	}
	return c.fault == nil
}

func (c *converter) fail(at *yaml.Node, message string) {
	if c.fault == nil {
		c.fault = &fault{at.Line, message}
	}
}
