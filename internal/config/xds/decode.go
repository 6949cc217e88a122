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
	"google.golang.org/protobuf/types/known/anypb"

	"envoy-rls/internal/config"
)

// decode gives each resource the form of a rule file, whose keys are the message's field names.
func decode(resources []*anypb.Any) []config.Document {
	documents := make([]config.Document, len(resources))
	for i, resource := range resources {
		documents[i] = func() (string, *yaml.Node, error) {
			var message rlsconfv3.RateLimitConfig
			if err := resource.UnmarshalTo(&message); err != nil {
				return fmt.Sprintf("xds:#%d", i+1), nil, err
			}
			name := "xds:" + cmp.Or(message.GetName(), message.GetDomain(), fmt.Sprintf("#%d", i+1))
			message.Name = "" // It names the resource, and is no key of a rule file.
			root, err := tree(&message)
			return name, root, err
		}
	}
	return documents
}

func tree(message *rlsconfv3.RateLimitConfig) (*yaml.Node, error) {
	text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(message)
	if err != nil {
		return nil, err
	}
	var value any
	if err := json.Unmarshal(text, &value); err != nil {
		return nil, err
	}
	return node(value), nil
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
