package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
)

// The commands are those of docs/billing.md, with amounts that a test can use up.
func TestRecipeBilling(t *testing.T) {
	t.Parallel()
	page, rules, export := testenv.RepoFile(t, "docs/billing.md"), testenv.RepoFile(t, "examples/billing/rules.yaml"), testenv.RepoFile(t, "examples/billing/export.csv")
	require.Contains(t, page, "```yaml\n"+rules+"```")
	require.Contains(t, page, "```csv\n"+export+"```")
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(page, -1)
	require.Len(t, blocks, 3)
	sync, topUp, monthEnd := blocks[0][1], testenv.Replace(t, blocks[1][1], "50000", "2"), blocks[2][1]

	s := saas{testenv.StartStack(t, testenv.StackOptions{
		Rules:       ruleFile(t, strings.NewReplacer("unit: 1000000,", "unit: 8,", "unit: 1000,", "unit: 3,").Replace(rules)),
		EnvoyConfig: testenv.RepoFile(t, "examples/customers/envoy.yaml"), Replicas: 2,
	}), t}
	dir := t.TempDir()
	write := func(name, text string) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	run := func(replica int, commands string) string {
		cmd := exec.Command("sh", "-ec", `envoy_rls() { "$PROGRAM" "$@"; }; `+strings.ReplaceAll(commands, "envoy-rls ", "envoy_rls "))
		cmd.Dir = dir
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "PROGRAM=" + testenv.Binary(t), "RLS_ADMIN=" + s.Replicas[replica].AdminAddr}
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
	acme := []string{"x-customer", "acme"}

	write("export.csv", export)
	run(0, sync)
	s.await("customer=acme", "starts 2026-03-17")
	now := time.Now().UTC()
	began := time.Date(now.Year(), now.Month(), 17, 0, 0, 0, 0, time.UTC)
	if began.After(now) {
		began = began.AddDate(0, -1, 0)
	}
	passed, refusal := drain(t, s.Stack, "/", acme...)
	assert.Equal(t, 8, passed)
	assert.InDelta(t, time.Until(began.AddDate(0, 1, 0)).Seconds(), number(t, refusal, "Retry-After"), slack)
	assert.Equal(t, 2, s.passes(2, "x-customer", "hooli"))

	assert.Contains(t, run(0, topUp), "2 more for month, until "+began.AddDate(0, 1, 0).Format(time.RFC3339))
	assert.Contains(t, run(1, topUp), "has been added already")
	assert.Equal(t, 2, s.passes(6, acme...))

	// The month is made to end now. acme then leaves, and hooli has had no row all along.
	ended := time.Now().UTC().Add(3 * time.Second).Truncate(time.Second)
	write("export.csv", testenv.Replace(t, export, "2026-03-17", ended.Format(time.RFC3339)))
	run(0, sync)
	s.await("customer=acme", "starts "+ended.Format(time.RFC3339))
	time.Sleep(time.Until(ended))
	assert.Equal(t, 8, s.passes(10, acme...), "the top-up has ended with its month")
	assert.Contains(t, run(0, topUp), "has been added already")
	write("export.csv", testenv.Replace(t, export, "acme,Acme Corp,Pro,,2026-03-17\n", ""))
	run(1, sync)

	write("customers.txt", "\ufeffacme\r\n\r\nhooli\r\n")
	run(1, monthEnd)
	lines := strings.Split(run(1, "cat usage.csv"), "\n")
	require.Len(t, lines, 4)
	assert.Equal(t, fmt.Sprintf("customer=acme,acme,pro,month,10,10,0,%s,%s,", began.Format(time.RFC3339), ended.Format(time.RFC3339)), lines[1])
	assert.Regexp(t, `^customer=hooli,hooli,,month,0,3,3,\S+-01T00:00:00Z,\S+-01T00:00:00Z,amount_of_now$`, lines[2])
}
