package xds

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	rlsconfv3 "github.com/envoyproxy/go-control-plane/ratelimit/config/ratelimit/v3"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"envoy-rls/internal/config"
	"envoy-rls/internal/config/yamlfile"
)

const descriptorsKey = "descriptors"

// The memory that a resource takes. test/faults holds these to the densest messages.
const (
	bytesPerDescriptor = 1200
	bytesPerByte       = 32
	bytesWhileDecoded  = 200 // for each byte of the one descriptor that is on its way to a value
)

// document is a resource in the form of a rule file, whose keys are the message's field names.
//
// It is taken apart one descriptor at a time. The forms between the wire and a value are many times the size of either,
// and so never exist for more than one.
type document struct {
	resource *anypb.Any
	number   int // in its update, from 1
}

func decode(resources []*anypb.Any) []config.Document {
	documents := make([]config.Document, len(resources))
	for i, resource := range resources {
		documents[i] = document{resource, i + 1}
	}
	return documents
}

func (d document) Weight() int64 {
	var count, largest int64
	var walk func(wire []byte, message proto.Message, depth int) error
	descriptor := new(rlsconfv3.RateLimitDescriptor)
	walk = func(wire []byte, message proto.Message, depth int) error {
		rest, err := split(wire, message, depth, func(child []byte) error { return walk(child, descriptor, depth+1) })
		count++
		largest = max(largest, int64(len(rest)))
		return err
	}
	_ = walk(d.resource.GetValue(), new(rlsconfv3.RateLimitConfig), 0) // Tree stops at the same fault, and reports it.
	return count*bytesPerDescriptor + int64(len(d.resource.GetValue()))*bytesPerByte + largest*bytesWhileDecoded
}

func (d document) Tree() (name string, root yamlfile.Value, err error) {
	var message rlsconfv3.RateLimitConfig
	name = fmt.Sprintf("#%d", d.number)
	if !d.resource.MessageIs(&message) {
		return "xds:" + name, root, d.resource.UnmarshalTo(&message) // Its error names both types.
	}
	descriptors, err := unmarshal(d.resource.GetValue(), &message, 0)
	name = "xds:" + cmp.Or(message.GetName(), message.GetDomain(), name)
	if err != nil {
		return name, root, err
	}
	message.Name = "" // It names the resource, and is no key of a rule file.
	root, err = tree(&message, descriptors)
	return name, root, err
}

// unmarshal fills in all of a resource or a descriptor but its descriptors, and returns those as values.
func unmarshal(wire []byte, into proto.Message, depth int) (descriptors []yamlfile.Value, err error) {
	rest, err := split(wire, into, depth, func(child []byte) error {
		var message rlsconfv3.RateLimitDescriptor
		below, err := unmarshal(child, &message, depth+1)
		if err != nil {
			return err
		}
		descriptor, err := tree(&message, below)
		descriptors = append(descriptors, descriptor)
		return err
	})
	if err != nil {
		return nil, err
	}
	return descriptors, proto.Unmarshal(rest, into)
}

// split visits the descriptors of an encoded resource or descriptor, and returns its other fields.
func split(wire []byte, message proto.Message, depth int, visit func(descriptor []byte) error) (rest []byte, err error) {
	if depth > yamlfile.MaxDepth/2 {
		return nil, fmt.Errorf("descriptors are nested more than %d levels deep", yamlfile.MaxDepth/2)
	}
	nested := message.ProtoReflect().Descriptor().Fields().ByName(descriptorsKey).Number()
	for len(wire) > 0 {
		number, kind, size := protowire.ConsumeField(wire)
		if size < 0 {
			return nil, protowire.ParseError(size)
		}
		if number == nested && kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(wire)
			content, _ := protowire.ConsumeBytes(wire[tagSize:])
			if err := visit(content); err != nil {
				return nil, err
			}
		} else {
			rest = append(rest, wire[:size]...)
		}
		wire = wire[size:]
	}
	return rest, nil
}

func tree(message proto.Message, descriptors []yamlfile.Value) (yamlfile.Value, error) {
	text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(message)
	if err != nil {
		return yamlfile.Value{}, err
	}
	var fields any
	if err := json.Unmarshal(text, &fields); err != nil {
		return yamlfile.Value{}, err
	}
	value := yamlfile.ValueOf(node(fields))
	if len(descriptors) > 0 {
		value = value.WithList(descriptorsKey, descriptors)
	}
	return value, nil
}

// node converts what encoding/json decodes. The text itself will not do, since YAML forbids or folds some characters
// that JSON allows.
func node(value any) *yaml.Node {
	switch value := value.(type) {
	case map[string]any:
		n := &yaml.Node{Kind: yaml.MappingNode}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			n.Content = append(n.Content, node(key), node(value[key]))
		}
		return n
	case []any:
		n := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range value {
			n.Content = append(n.Content, node(item))
		}
		return n
	case string:
		return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: value}
	default:
		text, _ := json.Marshal(value) // A number, a boolean or null.
		return &yaml.Node{Kind: yaml.ScalarNode, Value: string(text)}
	}
}
