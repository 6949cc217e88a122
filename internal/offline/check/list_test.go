package check_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/offline/check"
)

func TestItemsThatNeverApply(t *testing.T) {
	const preceded, lifted, clash = "the a at line 4 comes first", "exempts every request", "no request has both"
	for _, c := range []struct{ first, second, want string }{
		{"rate: 1/s", "name: a", preceded},
		{"rate: 1/s", "name: b", ""},
		{"rate: 1/s", "name: a, shadow_mode: true", ""},
		{"rate: 1/s, when: {path: /a/*}", "name: a, when: {path: [/a/*/b, /a/c], method: GET}", preceded},
		{"rate: 1/s, when: {path: /a/*}", "name: a, when: {path: [/a/b, /c]}", ""},
		{"rate: 1/s, when: {path: /a/*, method: GET}", "name: a, when: {path: /a/b}", ""},
		{"rate: 1/s, when: {method: get}", "name: a, when: {method: GET}", preceded},
		{"rate: 1/s, when: {path: {regex: '/[0-9]+'}}", "name: a, when: {path: /7}", preceded},
		{"rate: 1/s, when: {address: 10.0.0.0/8}", "name: a, when: {address: 10.1.0.0/16}", preceded},
		{"rate: 1/s, when: {address: 10.1.0.0/16}", "name: a, when: {address: 10.0.0.0/8}", ""},
		{"rate: 1/s, when: {peer: {table: t}}", "name: a, when: {peer: {table: t, group: pro}}", preceded},
		{"rate: 1/s, when: {peer: {table: t, group: pro}}", "name: a, when: {peer: {table: t}}", ""},
		{"rate: 1/s, unless: {path: /a}", "name: a", ""},
		{"rate: 1/s, unless: {path: /a}", "name: a, unless: {path: /a*}", preceded},
		{"exempt: true, when: {path: /a/*}", "name: b, when: {path: /a/b}", lifted},
		{"rate: 1/s", "name: b, when: {path: /a/b}, unless: {path: /a/*}", "its unless (path=/a/*) takes every request"},
		{"rate: 1/s", "name: b, when: {host: example.org}", clash},
		{"rate: 1/s", `name: b, when: {host: "shop.*"}`, ""},
		{"rate: 1/s", "name: b, cooldown: 1m", "add per: address"},
	} {
		text := "domain: d\nwhen: {host: '*.example.com'}\nlimits:\n  - {name: a, " + c.first + "}\n  - {rate: 1/s, " + c.second + "}"
		problems := check.Rules(configtest.Rules(t, "f", text))
		if c.want == "" {
			assert.Empty(t, problems, text)
		} else if assert.Len(t, problems, 1, text) {
			assert.Contains(t, problems[0].Message, c.want)
			assert.Equal(t, 5, problems[0].Source.Line)
		}
	}
}

func TestUnusedAttribute(t *testing.T) {
	problems := check.Rules(configtest.Rules(t, "f", "domain: d\nattributes: {user: {header: u}}\nlimits: [{name: a, rate: 1/s}]"))
	assert.Contains(t, problems.String(), "f:2: warning: no limit uses the attribute user")
}
