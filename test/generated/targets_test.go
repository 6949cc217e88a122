package generated

import (
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
)

const (
	plainRules = `
domain: shop
attributes: {user: {header: x-user}}
limits:
  - {name: users, per: user, rate: 10/second, max_wait: 1s}
`
	// everything needs each thing that Envoy can send.
	everything = plainRules + `  - {name: places, per: [address, route, peer], in_flight: 5}
  - {name: work, rate: 100/day, cost: {response_header: x-cost}}
  - {name: tokens, per: model, rate: 100000/day, cost: tokens}
`
	withMetadata = "domain: shop\nattributes: {org: {metadata: [auth, org]}}\nlimits: [{name: orgs, per: org, rate: 10/second}]\n"
	withClaims   = "domain: shop\nattributes: {sub: {claim: sub}}\nlimits: [{name: users, per: sub, rate: 10/second}]\n"

	whole = "--for envoy --upstream app:80"
)

// try runs a command that may fail, and returns all that it prints.
func try(t *testing.T, args ...string) (output string, exitCode int) {
	t.Helper()
	cmd := exec.Command(testenv.Binary(t), args...)
	text, _ := cmd.CombinedOutput() // The exit code tells.
	return string(text), cmd.ProcessState.ExitCode()
}

func generateFor(t *testing.T, rules, flags string) (rulesPath, config string) {
	t.Helper()
	rulesPath = testenv.TempFile(t, "rules.yaml", rules)
	return rulesPath, run(t, append([]string{"generate", "--config", rulesPath}, strings.Fields(flags)...)...)
}

func TestWhatIsGeneratedPassesAStrictCheck(t *testing.T) {
	t.Parallel()
	common := []string{
		whole, whole + " --trusted-hops 1 --listen [::]:80 --admin 127.0.0.1:9901", "--for filters", "--for istio", "--for istio --gateway edge",
		"--for istio --proxy sidecar --namespace shop --selector app=orders --trusted-hops 1", "--for istio --proxy waypoint", "--for helm",
		"--for helm --proxy waypoint",
	}
	cases := [][2]string{
		{plainRules, "--for envoy-gateway"}, {plainRules, "--for contour --via authz"},
		{withClaims, whole + " --jwks keys.json"}, {withClaims, whole + " --jwks keys.json --via authz"},
		{withClaims, "--for filters --via authz --jwt-payload claims"}, {withClaims, "--for istio"},
		{"failure_mode: closed" + plainRules, "--for istio --via authz"},
	}
	for _, flags := range common {
		cases = append(cases, [2]string{everything, flags}, [2]string{plainRules, flags + " --via authz"})
	}
	for _, c := range cases {
		rules, config := generateFor(t, c[0], c[1])
		path := testenv.TempFile(t, "generated.yaml", config)
		if strings.Contains(c[1], "helm") {
			rendered, err := exec.Command(testenv.Program(t, "helm"), "template", testenv.RepoPath(t, "deploy/helm/envoy-rls"), "--values", path,
				"--set", "image.repository=envoy-rls,image.tag=dev,redis.url=redis://redis:6379").CombinedOutput()
			require.NoError(t, err, "%s", rendered)
			path = testenv.TempFile(t, "rendered.yaml", string(rendered))
			rules = path
		}
		output, code := try(t, "check", "--strict", rules, "--envoy", path)
		assert.Zero(t, code, "%s:\n%s", c[1], output)
	}
}

func TestCheckFindsWhatAnEditOrOlderRulesLeaveOut(t *testing.T) {
	t.Parallel()
	const authz = " --via authz"
	for _, c := range []struct {
		rules, flags string
		edit         [2]string // of what is generated
		later        string    // rules to check in place of the first
		want         string
	}{
		{rules: everything, flags: whole, edit: [2]string{"use_remote_address: true", ""}, want: "error: Envoy takes the address from x-forwarded-for"},
		{rules: plainRules, flags: whole, edit: [2]string{"use_remote_address: true", ""}, want: "warning: Envoy takes the address from x-forwarded-for"},
		{rules: everything, flags: "--for istio", edit: [2]string{"GATEWAY", "SIDECAR_INBOUND"}, want: "error: a sidecar or waypoint takes the address"},
		{rules: plainRules, flags: whole, later: everything, want: `error: "places" needs a request's end for in_flight`},
		{rules: plainRules, flags: "--for filters", later: strings.Replace(plainRules, "x-user", "x-id", 1), want: `"users" needs header:x-id`},
		{rules: plainRules, flags: whole, edit: [2]string{`x-user", skip_if_absent: true`, `x-user"`}, want: "is not limited at all"},
		{rules: plainRules, flags: whole, edit: [2]string{"domain: shop", "domain: shops"}, want: `no rules for the domain "shops"`},
		{rules: plainRules, flags: whole, edit: [2]string{"timeout: 1.433s", "timeout: 1s"}, want: "raise the timeout"},
		{rules: everything, flags: whole, edit: [2]string{"local TOKENS", "TOKENS"}, want: `"tokens" needs a request's body`},
		{rules: everything, flags: whole, edit: [2]string{"apply_on_stream_done: true", ""}, want: `"work" needs a request's end`},
		{rules: everything, flags: whole, edit: [2]string{"      filter_chains:", "      per_connection_buffer_limit_bytes: 32768\n      filter_chains:"},
			want: "--max-body 32768"},
		{rules: withClaims, flags: whole + " --jwks k", edit: [2]string{"payload_in_metadata: payload", "payload_in_metadata: jwt"}, want: "no JWT filter before it"},
		{rules: strings.Replace(plainRules, "x-user", "x-forwarded-for", 1), flags: whole, want: "a client can put anything into x-forwarded-for"},
		{rules: plainRules, flags: whole, later: plainRules + "---" + strings.Replace(plainRules, "shop", "other", 1),
			want: `no filter sends requests to the limits of the domain "other"`},

		{rules: plainRules, flags: whole + authz, later: everything, want: `error: "places" needs a request's end for in_flight`},
		{rules: plainRules, flags: "--for istio" + authz, later: withClaims, want: `"users" needs claim:sub`},
		{rules: plainRules, flags: whole + authz, edit: [2]string{"failure_mode_allow: true", ""}, want: "refuses every request"},
		{rules: plainRules, flags: whole + authz, edit: [2]string{"cluster_name: envoy-rls}", "cluster_name: rls}"}, want: `there is no cluster "rls"`},
		{rules: plainRules, flags: "--for filters" + authz, edit: [2]string{"domain: shop", "domain: shops"}, want: `no rules for the domain "shops"`},
		{rules: plainRules, flags: "--for istio" + authz, edit: [2]string{"provider: {name: envoy-rls}", "provider: {name: rls}"}, want: `no envoyExtAuthzGrpc provider "rls"`},
		{rules: plainRules, flags: "--for istio" + authz, edit: [2]string{"rules: [{}]", "rules: []"}, want: "takes no request"},
		{rules: plainRules, flags: "--for envoy-gateway", edit: [2]string{"value: shop", "value: shops"}, want: `no rules for the domain "shops"`},
		{rules: plainRules, flags: "--for contour", edit: [2]string{"protocol: h2c", ""}, want: "set protocol: h2c"},
	} {
		rules, config := generateFor(t, c.rules, c.flags)
		if c.edit[0] != "" {
			config = testenv.Replace(t, config, c.edit[0], c.edit[1])
		}
		paths := []string{rules}
		if c.later != "" {
			paths = nil
			for file := range strings.SplitSeq(c.later, "---") {
				paths = append(paths, testenv.TempFile(t, "later.yaml", file))
			}
		}
		output, code := try(t, slices.Concat([]string{"check", "--strict", "--envoy", testenv.TempFile(t, "envoy.yaml", config)}, paths)...)
		assert.Contains(t, output, c.want, c.flags)
		assert.Equal(t, 1, code, output)
	}
}

func TestGenerateSaysWhatItCannotDo(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		rules, flags, want string
		exitCode           int
	}{
		{everything, "--for filters --via authz", `rules.yaml:6: the limit "places" has in_flight, and the authorization API does not report`, 1},
		{everything, "--for contour", `the limit "tokens" has the attribute "model"`, 1},
		{everything, "--for istio --via authz --proxy waypoint", "a waypoint does not name the caller", 1},
		{withClaims, "--for envoy-gateway", "runs authorization before it verifies tokens", 1},
		{withClaims, whole, "give --jwks", 1},
		{"domain: tree\ndescriptors: [{key: a, rate_limit: {unlimited: true}}]", whole, "no domain has a limits: list", 1},
		{plainRules, whole + " --domain other", `--domain must be one of those that have limits: ["shop"]`, 2},
		{plainRules, "", "--for must be one of", 2},
		{plainRules, "--for envoy", "needs --upstream", 2},
		{plainRules, "--for envoy --upstream http://app:80", "no scheme", 2},
		{plainRules, "--for istio --upstream app:80", "--upstream has no use with --for istio", 2},
		{plainRules, "--for istio --proxy sidecar", "needs --selector", 2},
		{plainRules, "--for istio --trusted-hops 1", "numTrustedProxies", 2},
		{plainRules, "--for contour --via ratelimit", "only with --via authz", 2},
	} {
		output, code := try(t, append([]string{"generate", "--config", testenv.TempFile(t, "rules.yaml", c.rules)}, strings.Fields(c.flags)...)...)
		assert.Contains(t, output, c.want)
		assert.Equal(t, c.exitCode, code, output)
	}
}

func TestARunningEnvoysDumpPassesTheCheckToo(t *testing.T) {
	t.Parallel()
	for rules, via := range map[string]string{everything: "ratelimit", plainRules: "authz", withMetadata: "authz"} {
		path, config := generateFor(t, rules, "--for envoy --upstream 127.0.0.1:80 --via "+via)
		e := testenv.StartEnvoy(t, testenv.Replace(t, config, "port_value: 8081", "port_value: "+strconv.Itoa(testenv.FreePort(t))), nil)
		dump := testenv.TempFile(t, "dump.json", testenv.Get(t, e.AdminURL+"/config_dump").Body)
		output, code := try(t, "check", "--strict", path, "--envoy", dump)
		assert.Zero(t, code, output)
	}
}
