package replay

import "github.com/valyala/fastjson"

// connections tells the lines of TCP connections, which Istio writes in the same format, from those of HTTP requests.
// A response code of 0 does not: a request whose client left has that too.
type connections struct {
	method, path, protocol, status field
}

func newConnections() connections {
	return connections{field{name: "method"}, field{name: "path"}, field{name: "protocol"}, field{name: "response_code"}}
}

// has also takes a request so malformed that it has no method, which no HTTP filter sees.
func (c *connections) has(line *fastjson.Value) bool {
	c.method.read(line)
	c.path.read(line)
	if len(c.method.value) > 0 || len(c.path.value) > 0 {
		return false
	}
	if line.Exists(c.method.name) {
		return true
	}
	c.protocol.read(line)
	if line.Exists(c.protocol.name) {
		return len(c.protocol.value) == 0
	}
	c.status.read(line)
	return c.method.filled && string(c.status.value) == "0" // The log leaves empty fields out.
}
