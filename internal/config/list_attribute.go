package config

import (
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits/secret"
	"envoy-rls/internal/policy"
)

var (
	attributeName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,63}$`)
	declaredKinds = []policy.Kind{policy.Header, policy.Query, policy.Claim, policy.Metadata, policy.Parent}
)

// attributeNameFor returns name if an attribute may be called so, for an example in a message.
func attributeNameFor(name string) string {
	if attributeName.MatchString(name) {
		return name
	}
	return "user"
}

// readAttributes adds a document's attributes to the list, and returns those that the document may use.
func (l *listBuilder) readAttributes(n yamlfile.Node) map[string]*policy.Attribute {
	own := map[string]*policy.Attribute{}
	for _, a := range policy.BuiltIn() {
		own[a.Name] = a
	}
	fields := n.Map().Fields
	for _, field := range fields {
		a := readAttribute(field, own[field.Name()])
		own[a.Name] = a
		switch at := slices.IndexFunc(l.attributes, func(other *policy.Attribute) bool { return other.Name == a.Name }); {
		case at < 0 && len(l.attributes) == policy.MaxAttributes:
			field.Errorf("a domain may declare at most %d attributes", policy.MaxAttributes)
		case at < 0:
			l.attributes = append(l.attributes, a)
		case !l.attributes[at].Equal(a):
			field.Errorf("attribute %.80q is declared differently at %s; make the two the same, or rename one", a.Name, l.attributes[at].Source)
		}
	}
	for _, field := range fields {
		listScope{attributes: own}.checkAncestry(field)
	}
	return own
}

// checkAncestry follows an attribute's parent_of down to one that a request has.
func (s listScope) checkAncestry(field yamlfile.Node) {
	a := s.attributes[field.Name()]
	for range len(s.attributes) {
		if a == nil || a.Kind != policy.Parent || a.Field == "" {
			return
		}
		a = s.attribute(field, a.Field)
	}
	field.Errorf("attribute %.80q is its own parent; parent_of must lead to something that a request has, such as a header", field.Name())
}

func readAttribute(field yamlfile.Node, builtIn *policy.Attribute) *policy.Attribute {
	a := &policy.Attribute{Name: field.Name(), Kind: policy.Header, Source: field.Source()}
	switch {
	case !attributeName.MatchString(a.Name):
		field.Errorf(`%.80q is no name for an attribute: want up to 64 letters, digits, "_" and "-", starting with a letter`, a.Name)
	case a.Name == policy.LimitKey:
		field.Errorf("an attribute cannot be named %q, since commands name a limit that way; choose another name", a.Name)
	}
	if !field.IsMap() {
		field.Errorf("attribute %.80q must say where it comes from, such as {header: x-api-key}", a.Name)
		return a
	}
	m := field.Map()
	if builtIn != nil {
		readBuiltIn(m, a, builtIn)
	} else {
		readSource(m, a)
	}
	a.Secret = a.Kind != policy.Parent && secret.Named(a.Field) || secret.Named(a.Name)
	if n := m.Get("secret"); n.Given() {
		a.Secret = n.Bool()
	}
	return a
}

func readBuiltIn(m *yamlfile.Map, a, builtIn *policy.Attribute) {
	a.Kind, a.IPv6Prefix = builtIn.Kind, builtIn.IPv6Prefix
	for _, kind := range declaredKinds {
		if m.Get(kind.String()).Written() {
			m.Errorf("%s is built in; give an attribute of your own another name", a.Name)
			return
		}
	}
	if a.Kind != policy.Address {
		m.Allow("secret")
		return
	}
	m.Allow("secret", "ipv6_prefix")
	if n := m.Get("ipv6_prefix"); n.Given() {
		a.IPv6Prefix = int(n.Uint(1, 128))
	}
}

func readSource(m *yamlfile.Map, a *policy.Attribute) {
	keys := yamlfile.Names(declaredKinds)
	m.Allow(append([]string{"table", "secret"}, keys...)...)
	kinds := slices.DeleteFunc(slices.Clone(declaredKinds), func(k policy.Kind) bool { return !m.Get(k.String()).Written() })
	if len(kinds) != 1 {
		if len(kinds) > 1 || !slices.ContainsFunc(keys, func(key string) bool { return !m.Lacks(key) }) {
			m.Errorf("attribute %.80q takes exactly one of %s", a.Name, strings.Join(keys, ", "))
		}
		return
	}
	a.Kind = kinds[0]
	n := m.Require(a.Kind.String())
	switch a.Kind {
	case policy.Metadata:
		a.Metadata = readMetadataPath(n)
	case policy.Header:
		a.Field = readHeaderName(n)
	case policy.Parent:
		a.Field, a.Table = n.Text(), readTableName(m.Require("table"))
	default:
		a.Field = n.Text()
	}
	if a.Kind != policy.Parent && m.Get("table").Written() {
		m.Get("table").Errorf("here table goes only with parent_of; to match a table's rows, write when: {%s: {table: NAME}} on a limit", a.Name)
	}
}

func readHeaderName(n yamlfile.Node) string {
	name := strings.ToLower(n.Text())
	if name != "" && !httpguts.ValidHeaderFieldName(name) {
		n.Errorf("%.80q is no name of a header; method, host and path are built-in attributes", name)
	}
	return name
}

func readMetadataPath(n yamlfile.Node) (path []string) {
	if n.IsList() {
		path = readValues(n)
	}
	if n.Given() && (len(path) < 2 || slices.Contains(path, "")) {
		n.Errorf("metadata takes a namespace and a key, such as [envoy.filters.http.ext_authz, tenant]")
	}
	return path
}
