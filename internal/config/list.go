package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"envoy-rls/internal/config/spelling"
	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/policy"
)

// listBuilder gathers the `limits:` of one domain, from any number of documents.
type listBuilder struct {
	attributes []*policy.Attribute
	files      []policy.File
	names      map[string]limits.Source // of the items in earlier documents
}

// listScope is what an item takes from its document.
type listScope struct {
	attributes map[string]*policy.Attribute // the built-in ones and its own, so that a team can check its file alone
	settings   limits.Settings
}

func (b *builder) addList(m *yamlfile.Map, d *domain, settings limits.Settings) {
	if d.list == nil {
		d.list = &listBuilder{names: map[string]limits.Source{}}
	}
	settings.FailureMode = cmp.Or(settings.FailureMode, limits.FailLocal)
	s := listScope{attributes: d.list.readAttributes(m.Get("attributes")), settings: settings}
	file := policy.File{When: s.readConditions(m.Get("when"))}
	if n := m.Get("limits"); !n.Given() {
		n.Errorf("limits is empty; for a file with none yet, write limits: []")
	}
	for _, n := range m.Get("limits").List() {
		item := b.readItem(n, s)
		if first, taken := d.list.names[strings.ToLower(item.Name)]; taken && item.Name != "" {
			n.Errorf("the name %.80q is already used at %s; a name belongs to one file, so choose another", item.Name, first)
		}
		file.Items = append(file.Items, item)
	}
	for _, item := range slices.Backward(file.Items) {
		d.list.names[strings.ToLower(item.Name)] = item.Source
	}
	d.list.files = append(d.list.files, file)
}

// checkListKeys reports the top-level keys that do nothing in a document, given whether it has a list and a tree.
func checkListKeys(m *yamlfile.Map) {
	switch {
	case !m.Get("limits").Written():
		for _, key := range []string{"attributes", "when"} {
			if m.Get(key).Written() && m.Lacks("limits") {
				m.Get(key).Errorf("%s applies only to a limits: list, and this file has none", key)
			}
		}
	case m.Get("descriptors").Written():
	case m.Get("algorithm").Given():
		m.Get("algorithm").Errorf("at the top level, algorithm applies only to descriptors; set it on an item of limits")
	case m.Get("charge").Given():
		m.Get("charge").Errorf("charge applies only to descriptors; under limits, a refused request is never charged")
	}
}

// attribute returns the one that a node names, or nil after an error.
func (s listScope) attribute(at yamlfile.Node, name string) *policy.Attribute {
	if a := s.attributes[name]; a != nil {
		return a
	}
	known := slices.Sorted(maps.Keys(s.attributes))
	meant, near := spelling.Closest(name, known)
	var header string
	for _, other := range known {
		if a := s.attributes[other]; a.Kind == policy.Header && strings.EqualFold(a.Field, name) {
			header = other
		}
	}
	switch {
	case slices.Contains([]string{"ip", "client_ip", "remote_address", "source_ip"}, strings.ToLower(name)):
		at.Errorf(`unknown attribute %.80q; did you mean "address"?`, name)
	case header != "":
		at.Errorf("unknown attribute %.80q; that header is declared as %s", name, header)
	case near:
		at.Errorf("unknown attribute %.80q; did you mean %q?", name, meant)
	case slices.Contains([]string{"header", "headers", "query", "claim"}, name):
		at.Errorf("a %s needs a name under attributes, such as plan: {%[1]s: NAME}; then use that name here", strings.TrimSuffix(name, "s"))
	default:
		at.Errorf("unknown attribute %.80q; this file has %s. Declare another under attributes, such as %.80s: {header: NAME}",
			name, strings.Join(known, ", "), attributeNameFor(name))
	}
	return nil
}
