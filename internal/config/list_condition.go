package config

import (
	"net/netip"
	"strings"

	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/policy"
)

// readConditions reads a when or an unless. Nothing in it may be empty: a value that a template failed to fill would
// otherwise exempt or block everyone.
func (s listScope) readConditions(n yamlfile.Node) (conditions policy.Conditions) {
	switch {
	case !n.Written():
		return nil
	case n.IsList():
		n.Errorf("%s takes one mapping, all of which must hold; for alternatives, list the values, as in {path: [/a, /b]}, or give two items one name", n.Name())
		return nil
	case !n.IsMap() || len(n.Map().Fields) == 0:
		n.Errorf("%s takes attributes and what each must be, such as {method: POST, path: /login}", n.Name())
		return nil
	}
	for _, field := range n.Map().Fields {
		if a := s.attribute(field, field.Name()); a != nil {
			conditions = append(conditions, readCondition(field, a))
		}
	}
	return conditions
}

func readCondition(field yamlfile.Node, a *policy.Attribute) *policy.Condition {
	c := &policy.Condition{Attribute: a.Name}
	switch {
	case field.IsMap():
		readLookup(field.Map(), c)
	case field.IsList():
		for _, item := range filledList(field) {
			readAlternative(item, a, c)
		}
	default:
		readAlternative(field, a, c)
	}
	return c
}

func readLookup(m *yamlfile.Map, c *policy.Condition) {
	m.Allow("regex", "table", "group")
	switch regex, table := m.Get("regex").Written(), m.Get("table").Written(); {
	case regex && (table || m.Get("group").Written()):
		m.Errorf("%s takes either regex or table", c.Attribute)
	case regex:
		c.Regex = readRegex(m.Require("regex"))
	case table || m.Lacks("regex"):
		c.Table = readTableName(m.Require("table"))
	}
	if m.Get("group").Written() {
		c.Group = strings.ToLower(m.Require("group").Text())
	}
}

// readAlternative adds one text or address range to a condition.
func readAlternative(n yamlfile.Node, a *policy.Attribute, c *policy.Condition) {
	text := n.Text()
	_, notRange := netip.ParsePrefix(text)
	switch {
	case n.IsList() || n.IsMap():
	case text == "":
		n.Errorf(`%s is empty, and an empty value counts as missing; for requests without it, write unless: {%[1]s: "*"}`, a.Name)
	case text == "*":
		c.Texts = append(c.Texts, text)
	case a.Kind == policy.Address, notRange == nil && a.Kind != policy.Path:
		c.Ranges = append(c.Ranges, readRanges(n)...)
	default:
		checkText(n, a, text)
		c.Texts = append(c.Texts, text)
	}
}

// checkText reports a text that no request's attribute can match, or that was meant to be more than text.
func checkText(n yamlfile.Node, a *policy.Attribute, text string) {
	switch isPath := a.Kind == policy.Path; {
	case (isPath || a.Kind == policy.Host) && (strings.HasPrefix(text, "^") || strings.HasSuffix(text, "$") || strings.HasSuffix(text, "/.*")):
		n.Errorf("%.80q is compared as text, in which only * is special; for a regular expression write %s: {regex: ...}", text, a.Name)
	case isPath && !strings.HasPrefix(text, "/") && !strings.HasPrefix(text, "*"):
		n.Errorf("path %.80q must start with /", text)
	case isPath && strings.ContainsAny(text, "?#"):
		n.Errorf("path %.80q has a query, and a path is matched without; declare the parameter under attributes, as {query: NAME}", text)
	case isPath && (strings.Contains(text, "/{") || strings.Contains(text, "/:")):
		n.Warnf("path %.80q is compared as text; write * for a part that varies", text)
	case a.Kind == policy.Host && strings.Contains(text, "/"):
		n.Errorf("host %.80q must be a name alone, such as api.example.com", text)
	case a.Kind == policy.Host && strings.LastIndex(text, ":") > strings.LastIndex(text, "]"):
		n.Errorf("host %.80q has a port, and a host is matched without; remove it", text)
	case a.Kind == policy.Method && strings.ContainsAny(text, " ,|"):
		n.Errorf("method %.80q is several; write them as a list, such as [GET, HEAD]", text)
	}
}
