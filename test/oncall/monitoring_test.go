package oncall

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"envoy-rls/internal/testenv"
)

const (
	alertsFile    = "deploy/prometheus/alerts.yaml"
	dashboardFile = "deploy/grafana/dashboard.json"
)

// A chart can only read files inside its own folder.
func TestGeneratedCopiesInTheChart(t *testing.T) {
	testenv.Generated(t, "deploy/helm/envoy-rls/files/alerts.yaml", testenv.RepoFile(t, alertsFile))
	testenv.Generated(t, "deploy/helm/envoy-rls/files/dashboard.json", testenv.RepoFile(t, dashboardFile))
}

func promtool(t *testing.T, args ...string) {
	output, err := exec.Command(testenv.Program(t, "promtool"), args...).CombinedOutput()
	assert.NoError(t, err, "%s", output)
}

type alert struct{ Alert, Expr string }

func alerts(t *testing.T) []alert {
	var file struct{ Groups []struct{ Rules []alert } }
	require.NoError(t, yaml.Unmarshal([]byte(testenv.RepoFile(t, alertsFile)), &file))
	require.Len(t, file.Groups, 1)
	return file.Groups[0].Rules
}

func TestEachAlertIsTestedAndInTheRunbook(t *testing.T) {
	t.Parallel()
	const tests = "deploy/prometheus/alerts_test.yaml"
	promtool(t, "test", "rules", testenv.RepoPath(t, tests))
	for _, a := range alerts(t) {
		assert.Contains(t, testenv.RepoFile(t, tests), "alertname: "+a.Alert)
		assert.Contains(t, testenv.RepoFile(t, "docs/on-call.md"), "\n### "+a.Alert+"\n")
	}
}

func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(testenv.RepoFile(t, dashboardFile)), &dashboard))
	variables := strings.NewReplacer("$namespace", ".*", "$job", "envoy-rls", "$domain", "api", "$__rate_interval", "2m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			assert.Equal(t, strings.Count(target.Expr, "envoy_rls_"), strings.Count(target.Expr, "$namespace"), target.Expr)
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

// Prometheus is given the series of a running replica, all rising. Then each of the dashboard's queries must have a
// result, and so must each selector in the alerts and the runbook: a wrong name or label value would have none.
func TestEveryQueryFindsTheSeriesOfARealReplica(t *testing.T) {
	t.Parallel()
	r := replica{testenv.StartStack(t, testenv.StackOptions{Rules: testenv.TempFile(t, "rules.yaml", rules)}).Replicas[0], t}
	_, err := testenv.Fetch(http.MethodPost, "http://"+r.HTTPAddr+"/json") // Rejected calls have no series before the first.
	require.NoError(t, err)

	var test strings.Builder
	test.WriteString("tests:\n- interval: 1m\n  input_series:\n")
	for _, series := range regexp.MustCompile(`(?m)^(envoy_rls_\w+)\{?(.*?)\}? \S+$`).FindAllStringSubmatch(r.Metrics(), -1) {
		fmt.Fprintf(&test, "  - {series: %q, values: 1+60x3}\n", fmt.Sprintf(`%s{job="envoy-rls",%s}`, series[1], series[2]))
	}
	queries := dashboardQueries(t)
	selector := regexp.MustCompile(`envoy_rls_\w+(\{[^}]*\})?`)
	for _, text := range []string{strings.Join(queries, " "), testenv.RepoFile(t, alertsFile), testenv.RepoFile(t, "docs/on-call.md")} {
		queries = append(queries, selector.FindAllString(text, -1)...)
	}
	test.WriteString("  promql_expr_test:\n")
	for _, query := range queries {
		fmt.Fprintf(&test, "  - {expr: %q, eval_time: 3m, exp_samples: [{value: 1}]}\n", "group("+query+")")
	}
	promtool(t, "test", "rules", testenv.TempFile(t, "test.yaml", test.String()))
}

func TestTheComposeProfileAddsPrometheusAndGrafana(t *testing.T) {
	t.Parallel()
	type service struct{ Volumes []struct{ Source string } }
	services := func(args ...string) map[string]service {
		args = append(args, "--file", testenv.RepoPath(t, "examples/docker-compose.yaml"), "config")
		output, err := exec.Command(testenv.Program(t, "docker-compose"), args...).Output()
		require.NoError(t, err)
		var project struct{ Services map[string]service }
		require.NoError(t, yaml.Unmarshal(output, &project))
		return project.Services
	}
	without, with := services(), services("--profile", "monitoring")
	for _, name := range []string{"prometheus", "grafana"} {
		assert.NotContains(t, without, name)
		require.NotEmpty(t, with[name].Volumes, name)
		for _, volume := range with[name].Volumes {
			assert.FileExists(t, volume.Source)
		}
	}
	config := testenv.Replace(t, testenv.RepoFile(t, "examples/monitoring/prometheus.yaml"), "/etc/prometheus/alerts.yaml", testenv.RepoPath(t, alertsFile))
	promtool(t, "check", "config", testenv.TempFile(t, "prometheus.yaml", config))
}
