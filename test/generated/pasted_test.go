package generated

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"envoy-rls/internal/testenv"
)

// pasted puts the filters of an excerpt or an EnvoyFilter into testdata/own.yaml.
func pasted(t *testing.T, generated string) string {
	t.Helper()
	var from struct {
		Filters []json.RawMessage `json:"http_filters"`
		Spec    struct {
			ConfigPatches []struct {
				Patch struct{ Value json.RawMessage }
			}
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(regexp.MustCompile(`outbound\|[^"]*`).ReplaceAllString(generated, "envoy-rls")), &from))
	for _, p := range from.Spec.ConfigPatches {
		from.Filters = append(from.Filters, p.Patch.Value)
	}
	require.Len(t, from.Filters, 1)
	own := testenv.RepoFile(t, "test/generated/testdata/own.yaml")
	return testenv.Replace(t, own, "GENERATED", testenv.Replace(t, string(from.Filters[0]), `"0.1s"`, `"30s"`))
}

func TestFiltersWorkInAnEnvoyOfOnesOwn(t *testing.T) {
	t.Parallel()
	const rules = `
domain: shop
attributes: {org: {metadata: [auth, org, id]}}
limits:
  - {name: org, when: {path: /org, org: "1234567890"}, rate: 0/year}
  - {name: route, when: {path: /route, route: mine}, rate: 0/year}
  - {name: local, when: {path: /local, address: 127.0.0.1}, rate: 0/year}
  - {name: forwarded, when: {path: /forwarded, address: 192.0.2.1}, rate: 0/year}
  - {name: tunnelled, when: {path: /tunnelled, address: 10.1.2.3, peer: "spiffe://a/b"}, rate: 0/year}
descriptors:
  - {key: generic_key, value: tree, rate_limit: {requests_per_unit: 0, unit: year}}
`
	s := start(t, rules, nil)
	for flags, want := range map[string]string{
		"--for filters": "/org /route /forwarded /tree",
		"--for istio --proxy sidecar --selector app=a":                  "/org /route /local /tree",
		"--for istio --proxy sidecar --selector app=a --trusted-hops 1": "/org /route /forwarded /tree",
		"--for istio --proxy waypoint":                                  "/org /route /tunnelled /tree",
	} {
		_, config := generateFor(t, rules, flags)
		e := s.envoyWith(pasted(t, config))
		var got []string
		for path := range strings.FieldsSeq("/org /route /local /forwarded /tunnelled /tree /free") {
			if send(t, e, "GET "+path, "X-Forwarded-For: 192.0.2.1").Status == refused {
				got = append(got, path)
			}
		}
		assert.Equal(t, strings.Fields(want), got, flags)
	}
}
