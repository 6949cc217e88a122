package generate

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

// message puts one of Envoy's messages into a value that encoding/json writes.
type message struct{ proto.Message }

func (m message) MarshalJSON() ([]byte, error) {
	return protojson.MarshalOptions{UseProtoNames: true}.Marshal(m.Message)
}

func messages[M proto.Message](list []M) (wrapped []message) {
	for _, m := range list {
		wrapped = append(wrapped, message{m})
	}
	return wrapped
}

// pack cannot fail, since the loader of rules admits only UTF-8, and [Options.validate] checks the rest.
func pack(m proto.Message) *anypb.Any {
	packed, err := anypb.New(m)
	if err != nil {
		panic(err)
	}
	return packed
}

// toYAML writes each document, a value for encoding/json, as a person would: fields in order, and short ones on one line.
func toYAML(documents ...any) (string, error) {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	for _, document := range documents {
		encoded, err := json.Marshal(document)
		if err != nil {
			return "", err
		}
		decoder := json.NewDecoder(bytes.NewReader(encoded))
		decoder.UseNumber()
		root, _ := readNode(decoder)
		root.Style = 0
		if err := encoder.Encode(root); err != nil {
			return "", err
		}
	}
	err := encoder.Close()
	return text.String(), err
}

// lineWidth is the most that an object or list may take up to be written on one line.
const lineWidth = 100

// readNode returns the next value of valid JSON, and its width on one line.
func readNode(decoder *json.Decoder) (node *yaml.Node, width int) {
	token, _ := decoder.Token()
	switch token {
	case json.Delim('{'):
		node = &yaml.Node{Kind: yaml.MappingNode}
	case json.Delim('['):
		node = &yaml.Node{Kind: yaml.SequenceNode}
	default:
		return scalar(token)
	}
	for decoder.More() {
		child, childWidth := readNode(decoder)
		node.Content = append(node.Content, child)
		width += childWidth + len(", ")
	}
	_, _ = decoder.Token() // The closing bracket.
	if node.Kind == yaml.MappingNode {
		tidy(node)
	}
	if width <= lineWidth {
		node.Style = yaml.FlowStyle
	}
	return node, width
}

// needsNoQuotes matches text that no YAML parser takes for anything else, unless it is one of keywords.
var needsNoQuotes = regexp.MustCompile(`^[A-Za-z_/][\w./-]*$`).MatchString

var keywords = strings.Fields("y n yes no on off true false null")

func scalar(token json.Token) (node *yaml.Node, width int) {
	node = &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(token)}
	switch text, isText := token.(string); {
	case !isText:
	case strings.Contains(text, "\n"):
		node.Style = yaml.LiteralStyle
		return node, lineWidth
	case !needsNoQuotes(text) || slices.Contains(keywords, strings.ToLower(text)):
		node.Style = yaml.DoubleQuotedStyle
	}
	return node, len(node.Value)
}

var durationKey = regexp.MustCompile(`(timeout|interval)$`).MatchString

var duration = regexp.MustCompile(`^(\d+(?:\.\d*[1-9])?)0*s$`)

// tidy puts an object's name first, and takes from its durations the zeros that protobuf pads them with.
func tidy(object *yaml.Node) {
	for i := 0; i < len(object.Content); i += 2 {
		key, value := object.Content[i], object.Content[i+1]
		if parts := duration.FindStringSubmatch(value.Value); durationKey(key.Value) && parts != nil {
			value.Value, value.Style = parts[1]+"s", 0
		}
		if key.Value == "name" && object.Content[0].Value != "@type" && object.Content[0].Value != "group" {
			object.Content = slices.Insert(slices.Delete(object.Content, i, i+2), 0, key, value)
		}
	}
}

// comment turns lines into a YAML comment. They must hold no line break.
func comment(lines ...string) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(strings.TrimRight("# "+line, " ") + "\n")
	}
	return text.String()
}
