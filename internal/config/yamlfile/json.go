package yamlfile

import (
	"encoding/json"
	"math"
)

// Object reads a mapping of any content as a JSON object. An empty one is nil.
func (n Node) Object() json.RawMessage {
	object := n.object()
	if len(object) == 0 {
		return nil
	}
	text, err := json.Marshal(object)
	if err != nil {
		n.Errorf("%s: %v", n.name, err)
	}
	return text
}

func (n Node) object() map[string]any {
	if !n.Given() {
		return nil
	}
	object := map[string]any{}
	for _, field := range n.readMap(false).Fields {
		object[field.name] = field.plain()
	}
	return object
}

// plain returns a value that encoding/json can write. What JSON has no type for, such as a date, stays text.
func (n Node) plain() any {
	switch {
	case !n.Given():
		return nil
	case n.IsMap():
		return n.object()
	case n.IsList():
		items := []any{}
		for i := range n.value.content {
			item := &n.value.content[i]
			items = append(items, n.from.node(n.name, item.line, item).plain())
		}
		return items
	}
	return n.scalar()
}

func (n Node) scalar() any {
	tag := n.value.tag
	if value, ok := booleans[n.value.text]; ok && (tag == boolTag || n.value.style == plainStyle) {
		return value
	}
	var number float64
	if (tag == intTag || tag == floatTag) && n.value.scalar().Decode(&number) == nil && !math.IsInf(number, 0) && !math.IsNaN(number) {
		return number
	}
	return n.Text()
}
