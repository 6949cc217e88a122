package metrics

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/telemetry/series"
	"envoy-rls/internal/testenv"
)

// The table of metrics is generated; the text around it is not.
func TestGeneratedTableOfMetrics(t *testing.T) {
	s := newService(t, shop, engine.Options{})
	NewRedis(s.registry, []string{"any"})
	NewNotifications(s.registry, []string{"any"})
	s.Rejected("any")
	s.Outdated("any")
	s.call(1, inShop("user=a,rls.reserve=1"))
	NewQuotas(s.registry).Watch(quotaService{{Domain: "shop", Limit: configtest.Rules(t, "rules.yaml", shop).Limits[0]}})
	families, err := s.registry.Gather()
	require.NoError(t, err)

	const head = "| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n"
	table := head
	for _, family := range families {
		var labels []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, "`"+label.GetName()+"`")
		}
		table += fmt.Sprintf("| `%s` | %s | %s | %s |\n",
			family.GetName(), strings.ToLower(family.GetType().String()), strings.Join(labels, ", "), family.GetHelp())
	}
	page := testenv.RepoFile(t, "docs/metrics.md")
	require.Contains(t, page, head)
	testenv.Generated(t, "docs/metrics.md", regexp.MustCompile(regexp.QuoteMeta(head)+`(\|.*\n)*`).ReplaceAllLiteralString(page, table))
	assert.Contains(t, page, "`"+series.Overflow+"`")
}
