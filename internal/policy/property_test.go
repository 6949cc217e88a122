package policy_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/policy"
)

// The index must find every item that matches, and an item that is called dead must never apply.
func TestRandomLists(t *testing.T) {
	conditions := map[string][]string{
		"path": {
			"/a", "/A", "/a/", "/a/*", "/a/b", `"*/b"`, `"*/B/"`, "/*/b", "/", "/*", "[/b, /a/*]", "{regex: /a/.*}", "{regex: /A}",
			"{regex: '^/a|/b'}", "{regex: '(?i)/A/b'}", "/%61",
		},
		"method":  {"GET", "get", "[PUT, GET]", "P*", "{regex: g.t}"},
		"host":    {"x.org", `"*.org"`, "X.*", `"*"`, "{regex: X.org}"},
		"address": {"10.0.0.0/8", "10.1.0.0/16", "[10.1.2.3, '::/0']", "{table: t}", `"*"`},
		"peer":    {"u", "{table: t}", "{table: t, group: g}", "[10.0.0.0/8, v]", `"*"`},
	}
	values := map[string][]string{
		"path":    {"", "/", "/a", "/A", "/a/", "/a/b", "/a/B/", "/b", "//b", "/b/../a", "/%61", "/c/b?x"},
		"method":  {"", "GET", "put", "POST"},
		"host":    {"", "x.org", "X.ORG:80", "y.org", "x.com"},
		"address": {"", "10.1.2.3", "10.2.0.1:80", "192.0.2.1", "fd00::1"},
		"peer":    {"", "u", "v", "w", "10.0.0.1"},
	}
	keys := []string{"path", "method", "host", "address", "peer"}
	random := rand.New(rand.NewPCG(1, 2))
	oneOf := func(choices []string) string { return choices[random.IntN(len(choices))] }
	some := func(name string, most int) string {
		var parts []string
		for _, i := range random.Perm(len(keys))[:random.IntN(most+1)] {
			parts = append(parts, keys[i]+": "+oneOf(conditions[keys[i]]))
		}
		if parts == nil {
			return ""
		}
		return fmt.Sprintf(", %s: {%s}", name, strings.Join(parts, ", "))
	}
	applied, dead := 0, 0
	for range 300 {
		text := "limits:\n"
		for i := range 8 {
			budget := oneOf([]string{fmt.Sprintf("rate: 1/%ds", i+1), fmt.Sprintf("rate: 1/%ds", i+1), "exempt: true"})
			text += fmt.Sprintf("  - {name: %s, %s%s%s}\n", oneOf([]string{"a", "b", "c", "d"}), budget, some("when", 3), some("unless", 1))
		}
		s := newService(t, text)
		s.table("t", "value,group\nu,g\nv,\n10.1.0.0/16,")
		list := policy.Of(s.Rules().Domain("api"))
		never := list.Dead()
		dead += len(never)
		for range 60 {
			var entries []limits.Entry
			for _, key := range keys {
				entries = append(entries, limits.Entry{Key: key, Value: oneOf(values[key])})
			}
			require.Nil(t, list.Missed(entries, s.Tables().At(noon)), "for %v:\n\n%s", entries, text)
			oddlySpelt := !slices.Contains([]string{"", "/", "/a", "/a/b", "/b"}, entries[0].Value)
			for _, r := range list.Account(entries, s.Tables().At(noon)).Rulings {
				wronglyDead := r.Applies && slices.ContainsFunc(never, func(d policy.Dead) bool {
					return d.Item == r.Item && (d.LiftedBy == nil || !oddlySpelt)
				})
				require.False(t, r.Awaits || wronglyDead, "line %d, for %v: %+v\n\n%s", r.Item.Source.Line-1, entries, r, text)
				if r.Applies {
					applied++
				}
			}
		}
	}
	require.Greater(t, applied, 10_000)
	require.Greater(t, dead, 100)
}

func BenchmarkExpand(b *testing.B) {
	for _, items := range []int{50, 5000} {
		b.Run(fmt.Sprint(items), func(b *testing.B) {
			text := "attributes: {user: {header: u}}\nlimits:\n  - {name: user, per: user, rate: 9/s}\n  - {name: client, per: address, rate: 9/s}\n"
			for i := range items - 2 {
				text += fmt.Sprintf("  - {name: r%d, when: {method: GET, path: /api/r%[1]d/*}, per: user, rate: 9/s}\n", i)
			}
			s := newService(b, text)
			list, d := s.Rules().Domain("api").List, &s.call(limits.Request, "method=GET,path=/api/r7/x,address=192.0.2.1,user=u").Descriptors[0]
			var x limits.Expansion
			b.ReportAllocs()
			for b.Loop() {
				x.Reset()
				list.Expand(&x, d, 1, s.Tables().At(noon))
			}
			require.Len(b, x.Descriptors, 3)
		})
	}
}
