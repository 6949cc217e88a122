package cli

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
)

func repoFiles(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(testenv.RepoPath(t, pattern))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	return paths
}

func TestCheckFindsWhatEnvoyPassesInSilence(t *testing.T) {
	const (
		tenant = "- request_headers: {header_name: x-tenant-id, descriptor_key: tenant}"
		path   = `- request_headers: {header_name: ":path", descriptor_key: path}`
		indent = "\n                                    "
	)
	rules := testenv.RepoPath(t, "examples/rules")
	shipped := testenv.Replace(t, testenv.RepoFile(t, "envoy/envoy.yaml"), "timeout: 0.1s", "timeout: 30s")
	hosts := testenv.Hosts{"envoy-rls": {testenv.StartService(t, "--config", rules).GRPCAddr}, "upstream": {testenv.StartUpstream(t, nil)}}

	for name, c := range map[string]struct{ config, want string }{
		"as shipped":      {shipped, ""},
		"a misspelt key":  {testenv.Replace(t, shipped, "descriptor_key: tenant", "descriptor_key: tennant"), `its key is spelt "tenant", not "tennant"`},
		"swapped actions": {testenv.Replace(t, shipped, tenant+indent+path, path+indent+tenant), "the same entries in another order"},
		"a wrong domain":  {testenv.Replace(t, shipped, "domain: api", "domain: apis"), `no rules for the domain "apis"; did you mean "api"?`},
	} {
		t.Run(name, func(t *testing.T) {
			envoy := testenv.StartEnvoy(t, c.config, hosts)
			refused := 0
			for range 30 { // Three times the limit on a tenant's reports.
				if status := testenv.Get(t, envoy.URL+"/reports", "x-tenant-id", name).Status; status != http.StatusOK {
					require.Equal(t, http.StatusTooManyRequests, status)
					refused++
				}
			}
			assert.Equal(t, c.want == "", refused > 0, "%d refused", refused)
			assert.NotContains(t, envoy.Output(), "[error]")
			assert.Regexp(t, `ratelimit\.ok: [1-9]`, testenv.Get(t, envoy.AdminURL+"/stats").Body, "Envoy asked")

			for _, text := range []string{c.config, testenv.Get(t, envoy.AdminURL+"/config_dump").Body} {
				got := run(t, "check", rules, "--envoy", testenv.TempFile(t, "envoy", text))
				assert.Equal(t, c.want == "", got.code == exitSuccess, got.stdout)
				if c.want != "" {
					assert.Regexp(t, `envoy:\d+: error: .*`+regexp.QuoteMeta(c.want), got.stdout)
				}
			}
		})
	}
}

func TestShippedRulesFitTheirEnvoyConfiguration(t *testing.T) {
	pairs := map[string]string{
		testenv.RepoPath(t, "examples/limits"):                 testenv.RepoPath(t, "examples/envoy.yaml"),
		testenv.RepoPath(t, "examples/recipes/tcp/rules.yaml"): testenv.RepoPath(t, "examples/recipes/tcp/envoy.yaml"),
		testenv.RepoPath(t, "examples/rules"):                  testenv.RepoPath(t, "envoy/envoy.yaml"),
		testenv.RepoPath(t, "envoy/istio/envoy-rls.yaml"):      testenv.RepoPath(t, "envoy/istio/envoy-filters.yaml"),
		testenv.RepoPath(t, "envoy/quota/rules.yaml"):          testenv.RepoPath(t, "envoy/quota/envoy.yaml"),
	}
	got := run(t, append([]string{"check", "--strict"}, repoFiles(t, "examples/recipes/*/rules.yaml")...)...)
	assert.Equal(t, exitSuccess, got.code, got)
	for rules, envoy := range pairs {
		got := run(t, "check", rules, "--envoy", envoy, "--strict")
		assert.Equal(t, exitSuccess, got.code, got)
	}
}

func TestShippedRulesPassTheirTests(t *testing.T) {
	files := repoFiles(t, "examples/tests/*.yaml")
	for _, recipe := range repoFiles(t, "examples/recipes/*") {
		files = append(files, filepath.Join(recipe, "test.yaml"))
	}
	got := run(t, append([]string{"test", "--json"}, files...)...)
	require.Equal(t, exitSuccess, got.code, got)
	var answer testAnswer
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &answer))
	assert.GreaterOrEqual(t, answer.Passed, len(files))
	assert.Empty(t, answer.Problems)
}

// inFolder makes the working folder a new one with these files, whose names and texts alternate.
func inFolder(t *testing.T, files ...string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for i := 0; i < len(files); i += 2 {
		require.NoError(t, os.WriteFile(files[i], []byte(files[i+1]), 0o600))
	}
}

func TestGeneratedCheckingPage(t *testing.T) { generatePage(t, "docs/checking.md") }

// generatePage takes a page's YAML blocks for files, named by their first line, and has its console blocks show what commands
// print. Further files are given as names and texts.
func generatePage(t *testing.T, path string, further ...string) {
	page := testenv.RepoFile(t, path)
	files, windowsFiles := slices.Clone(further), slices.Clone(further)
	for _, block := range regexp.MustCompile("(?s)```yaml\n(# (\\S+)\n.*?)```").FindAllStringSubmatch(page, -1) {
		files = append(files, block[2], block[1])
		windowsFiles = append(windowsFiles, block[2], "\ufeff"+strings.ReplaceAll(block[1], "\n", "\r\n"))
	}
	render := func(name string, files []string) (text string) {
		t.Run(name, func(t *testing.T) {
			inFolder(t, files...)
			text = regexp.MustCompile("(?s)\\$ envoy-rls .*?```").ReplaceAllStringFunc(page, func(block string) string {
				command, _, _ := strings.Cut(block, "\n")
				got := run(t, strings.Fields(strings.ReplaceAll(command, "'", ""))[2:]...)
				assert.Empty(t, got.stderr)
				return command + "\n" + got.stdout + "```"
			})
		})
		return text
	}
	text := render("as written", files)
	testenv.Generated(t, path, text)
	assert.Equal(t, text, render("with BOM and CRLF", windowsFiles))
}

const (
	oneRule = "domain: d\ndescriptors:\n  - key: user\n    rate_limit: {requests_per_unit: 1, unit: hour}\n"
	oneTest = "domain: d\ntests: [{name: n, steps: [{redis: down, call: user=u1, expect: {allowed: 1}}]}]\n"
)

func TestExitCodesOfTheRuleTools(t *testing.T) {
	inFolder(t, "ok", oneRule, "doubtful", oneRule+"  - key: idle\n", "broken", oneRule+"    limit: 1\n",
		"test", "rules: ok\n"+oneTest, "no-rules", oneTest, "bad-test", "tests: 1")
	for command, want := range map[string]struct {
		code int
		text string
	}{
		"check doubtful":                                {exitSuccess, "doubtful:5: warning: idle has no limit"},
		"check doubtful --strict":                       {exitNegative, "0 errors, 1 warning"},
		"check broken":                                  {exitNegative, `broken:5: error: unknown key "limit"`},
		"check absent":                                  {exitNegative, "absent: error: no such file"},
		"check ok --envoy ok":                           {exitNegative, "no rate limit filter"},
		"check ok --envoy absent":                       {exitNegative, "absent: error: no such file"},
		"check ok --algorithm fastest":                  {exitMisuse, "token_bucket"},
		"check":                                         {exitMisuse, "--help"},
		"explain --config ok d user=u1":                 {exitSuccess, "1 per hour, fixed_window"},
		"explain --config ok d user=u1 x=1":             {exitNegative, "x=1: unmatched"},
		"explain --config ok e user=u1":                 {exitNegative, `no rules for the domain "e"`},
		"explain --config broken d user=u1":             {exitNegative, "broken:5: error"},
		"explain --config ok d user":                    {exitMisuse, "want key=value"},
		"explain d user=u1":                             {exitMisuse, "--config"},
		"test test":                                     {exitNegative, "test:3: allowed is 0, expected 1"},
		"test test --failure-mode open":                 {exitSuccess, "1 passed, 0 failed"},
		"test test bad-test --failure-mode open":        {exitNegative, "bad-test:1: error"},
		"test no-rules":                                 {exitNegative, "name the rules"},
		"test no-rules --config ok --failure-mode open": {exitSuccess, "1 passed"},
		"test test --config broken":                     {exitNegative, "broken:5: error"},
		"test absent":                                   {exitNegative, "absent: error: no such file"},
		"test":                                          {exitMisuse, "--help"},
	} {
		got := run(t, strings.Fields(command)...)
		assert.Equal(t, want.code, got.code, command)
		assert.Contains(t, got.stdout+got.stderr, want.text, command)
	}
}

func TestRuleToolsReadTheVariablesOfServe(t *testing.T) {
	inFolder(t, "two", oneRule+"---\n"+strings.ReplaceAll(oneRule, "user", "tenant"))
	assert.Equal(t, exitNegative, run(t, "check", "two").code)
	env := map[string]string{"MERGE_DOMAIN_CONFIG": "true", "RLS_ALGORITHM": "sliding_log", "STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT": "true", "PORT": "none"}
	assert.Contains(t, runIn(t, env, "explain", "--config", "two", "d", "tenant=t1").stdout, "sliding_log")
	assert.Regexp(t, `charge +allowed\n`, runIn(t, env, "explain", "--config", "two", "--algorithm", "fixed_window", "d", "user=u1").stdout)
}

func TestCheckAsJSON(t *testing.T) {
	inFolder(t, "r", "domain: d\n")
	assert.JSONEq(t, `{"ok": true, "domains": 1, "limits": 0, "errors": 0, "warnings": 1, "problems": [
		{"file": "r", "line": 1, "severity": "warning", "message": "the domain \"d\" has no descriptors, so no rule limits it"}]}`,
		run(t, "check", "r", "--json").stdout)
}

func TestRuleToolsKeepUsersTextFromTheTerminal(t *testing.T) {
	const name = "r\x1b[2J"
	inFolder(t, name, `{domain: d, descriptors: [{key: k, regex: "\e[x]|.*", rate_limit: {name: "\e]0;\a\nx", unit: hour}}]}`,
		"t", `{domain: d, tests: [{name: "\e[31m", steps: [{call: k=v, expect: {limit: "\e"}}]}]}`)
	for _, args := range [][]string{{"check", name}, {"explain", "--config", name, "d", "k=\x1b"}, {"test", "--config", name, "t"}} {
		got := run(t, args...)
		assert.Contains(t, got.stdout, `\x1b`, args)
		assert.NotRegexp(t, "[\x1b\a]|\nx", got.stdout+got.stderr, args)
	}
}
