package check

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/config"
	"envoy-rls/internal/testenv"
)

const manifests = `apiVersion: v1
kind: Secret
data: {domain: ZA==}
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: ConfigMap
    data:
      envoy.yaml: |
        filter:
          domain: nested
  - apiVersion: v1
    kind: ConfigMap
    data:
      a.yaml: |
        # A comment.
        domain: a
        descriptors:
          - key: user
            rate_limit: {requests_per_unit: 5, unit: second}
      b.yaml: "domain: b\ndescriptors:\n- key: user\n"
      c.json: '{"domain": "c"}'
`

func load(t *testing.T, text string) config.Result {
	t.Helper()
	return Load(testenv.TempFile(t, "m.yaml", text), config.Options{})
}

func TestRulesInManifestsKeepTheManifestsLines(t *testing.T) {
	for _, text := range []string{manifests, "\ufeff" + strings.ReplaceAll(manifests, "\n", "\r\n")} {
		result := load(t, text)
		require.Empty(t, result.Problems)
		require.Len(t, result.Rules.Domains, 3)
		assert.Regexp(t, `m\.yaml:22$`, result.Rules.Limits[0].Source.String())
		assert.Regexp(t, `m\.yaml:23 > b\.yaml:3$`, result.Rules.Domain("b").Rules[0].Source.String())
	}
}

func TestProblemsInManifests(t *testing.T) {
	for want, text := range map[string]string{
		`m.yaml:22: error: unknown unit "secnd"`:     testenv.Replace(t, manifests, "second", "secnd"),
		`m.yaml:19: error: unknown key "domian"`:     testenv.Replace(t, manifests, "domain: a", "domian: a"),
		"m.yaml:22: error: not valid YAML":           testenv.Replace(t, manifests, "rate_limit: {", "rate_limit: @{"),
		"m.yaml:26: error: not valid YAML":           manifests + "---\n@",
		`m.yaml:25: warning: "README" is no rule`:    manifests + "      README: Hello\n",
		"m.yaml: error: no ConfigMap here holds a r": "apiVersion: v1\nkind: ConfigMap\ndata: {a: b}\n",
	} {
		result := load(t, text)
		assert.Contains(t, result.Problems.String(), want)
		assert.Len(t, result.Problems, 1, want)
		assert.Equal(t, strings.Contains(want, "error"), result.Rules == nil, want)
	}
}

func TestAnEntryThatIsNoRuleFileMattersOnlyWhereItIsLoaded(t *testing.T) {
	const workload = `apiVersion: v1
kind: ConfigMap
metadata: {name: m}
data: {a.yaml: "domain: a", notes: Hello}
---
apiVersion: apps/v1
kind: Deployment
spec:
  template:
    spec:
      containers:
        - {args: [serve, ARGS], volumeMounts: [MOUNTS]}
        - {volumeMounts: [{name: other, mountPath: /rules}]}
      volumes: [{name: v, VOLUME}, {name: other, emptyDir: {}}]
`
	const all, whole = "configMap: {name: m}", "{name: v, mountPath: /rules}"
	const rulesAlone = "{name: v, mountPath: /rules/a.yaml, subPath: a.yaml}"
	for _, c := range []struct {
		args, mounts, volume string
		loaded               bool
	}{
		{"", whole, all, true},
		{"--config=/rules/", whole, all, true},
		{"", whole, "configMap: {name: another}", true}, // Nothing says how it is mounted.
		{"", rulesAlone + ", {name: v, mountPath: /rules/more/notes, subPath: notes}", all, true},
		{"", whole, "configMap: {name: m, items: [{key: a.yaml, path: a}, {key: notes, path: n}]}", true},
		{"--config, /rules", whole, "configMap: {name: m, items: [{key: a.yaml, path: x/a}, {key: notes, path: n}]}", true},
		{"", rulesAlone, all, false},
		{"", rulesAlone + ", {name: v, mountPath: /rules-notes, subPath: notes}", all, false},
		{"--config, /rules/a.yaml", whole, all, false},
		{"--table=t=/rules/notes", whole, all, false},
		{"", whole, "configMap: {name: m, items: [{key: a.yaml, path: a}]}", false},
		{"", whole, "projected: {sources: [{configMap: {name: m, items: [{key: a.yaml, path: x/a}, {key: notes, path: y/n}]}}]}", false},
	} {
		result := load(t, strings.NewReplacer("ARGS", c.args, "MOUNTS", c.mounts, "VOLUME", c.volume).Replace(workload))
		require.NotNil(t, result.Rules, c)
		assert.Equal(t, c.loaded, len(result.Problems) > 0, c)
	}
}
