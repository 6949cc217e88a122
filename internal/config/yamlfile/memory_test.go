package yamlfile

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

func nodesBelow(n *yaml.Node) (count int64) {
	for _, child := range n.Content {
		count += 1 + nodesBelow(child)
	}
	return count
}

func FuzzAFileWeighsNoLessThanItsNodes(f *testing.F) {
	for _, line := range []string{
		"- - - a", "- {a, b}", "- [a: b, :c, ? d]", "k: {a}", "k: [[], {}]", "?", "? : ", "k:", `- {"a":b, "}":c}`, "k: a, b", "- [a: {b}]", "--- a",
	} {
		f.Add([]byte(strings.Repeat(line+"\n", 50)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var nodes int64
		_ = decode(bytes.NewReader(data), func(root *yaml.Node) bool { // Whatever came before a mistake counts too.
			nodes += nodesBelow(root)
			return true
		})
		require.GreaterOrEqual(t, weight(data), nodes*bytesPerNode)
	})
}
