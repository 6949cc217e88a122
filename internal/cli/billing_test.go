package cli

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/admin"
)

const soldPlans = `
domain: shop
charge: allowed
descriptors:
  - key: user
    rate_limits:
      - {name: burst, algorithm: token_bucket, requests_per_unit: 50, unit: year}
      - {name: quota, requests_per_unit: 1, unit: year, unit_multiplier: 100}
  - {key: two, rate_limits: [{name: a, requests_per_unit: 1, unit: year}, {name: b, requests_per_unit: 1, unit: month}]}
  - {key: plan, value: pro, descriptors: [{key: org, rate_limit: {name: org, requests_per_unit: 9, unit: year, count_by: [org]}}]}
  - {key: plan, descriptors: [{key: org, rate_limit: {name: org, requests_per_unit: 1, unit: year, count_by: [org]}}]}
  - {key: c, table: customers, rate_limit: {name: month, requests_per_unit: 5, unit: month, time_zone: UTC}}
`

func TestTopUps(t *testing.T) {
	p := serveRules(t, soldPlans)
	made := p.onCall("override shop user=u1 --add 2 --id first")
	require.Zero(t, made.code, made.stderr)
	assert.Zero(t, p.onCall("override shop user=u1 --limit quota --add 3").code)
	assert.Contains(t, p.onCall("override shop user=u1 --add 2 --id first --json").stdout, `"repeated": true`)
	assert.Contains(t, p.onCall("override shop user=u2 --add 2 --id first").stdout, "2 more for quota, until")
	assert.Regexp(t, `(?s)6 of 6.*Top-up.*Top-up`, p.onCall("inspect shop user=u1").stdout)
	assert.Equal(t, 3, strings.Count(p.onCall("override --list").stdout, "more for quota"))

	id := regexp.MustCompile(`--remove (\w+)`).FindStringSubmatch(made.stdout)[1]
	assert.Contains(t, p.onCall("override --remove "+id).stdout, "Removed the top-up of shop user=u1: 2 more for quota")
	assert.Contains(t, p.onCall("override --remove "+id).stderr, "no such override")
	assert.Contains(t, p.onCall("override shop user=u1 --add 2 --id first").stdout, "already")
	assert.Regexp(t, `quota +0 +4 +4`, p.onCall("usage shop user=u1").stdout)
	assert.Regexp(t, `(?s)topup removed.*topup made: shop user=u1`, p.onCall("history").stdout)

	p.onCall("override shop user=u1 --amount 0 --for 1h")
	assert.Contains(t, p.onCall("override shop user=u1 --add 1").stderr, "takes effect only once that has ended")
	assert.Equal(t, 1, p.call("shop", "user=u1").code)

	for args, want := range map[string]string{
		"user=u1 --add 7 --id first":        "a top-up of 2, not 7",
		"user=u1 --add 0":                   "want from 1 to",
		"user=u1 --add 1 --limit burst":     "needs a fixed_window",
		"user=u1 --add 1 --limit other":     "only: burst, quota",
		"user=u1 --add 1 --for 1h":          "none of the others can be",
		"user=u1 --unlimited --for 1h --id": "needs an argument",
		"user=u1 --amount 1 --id x":         "--id goes with --add",
		"two=x --add 1":                     "say with --limit",
		"nobody=x --add 1":                  "no limit applies",
	} {
		got := run(t, append([]string{"override", "--admin", p.adminAddr, "shop"}, strings.Fields(args)...)...)
		assert.NotZero(t, got.code, args)
		assert.Contains(t, got.stderr, want, args)
	}
}

func TestACounterIsNamedByTheEntriesThatPickIt(t *testing.T) {
	p := serveRules(t, soldPlans)
	assert.Zero(t, p.call("shop", "plan=free,org=acme").code)
	assert.Regexp(t, `\norg=acme +org +1 +- +- .* amount_unknown shared\n$`, p.onCall("usage shop org=acme").stdout)
	assert.Zero(t, p.onCall("override shop org=acme --add 1").code)
	assert.Zero(t, p.call("shop", "plan=free,org=acme").code)
	assert.Equal(t, 1, p.call("shop", "plan=free,org=acme").code)
}

func TestStartsIsPartOfARow(t *testing.T) {
	p := serveRules(t, soldPlans)
	for given, shown := range map[string]string{
		"2026-03-17": "2026-03-17", "1773739800": "2026-03-17T09:30:00Z",
		"2026-03-17T09:30": "2026-03-17T09:30:00", "2026-03-17T09:30:00+02:00": "2026-03-17T07:30:00Z",
	} {
		assert.Contains(t, p.onCall("table set customers acme --starts "+given).stdout, "starts "+shown+".")
		assert.Contains(t, p.onCall("table show customers").stdout, shown)
		synced := p.withInput("value,Starts\nacme,"+given+"\n", "table sync customers -")
		assert.Contains(t, synced.stdout, "0 added, 0 changed", synced.stderr)
	}
	assert.Contains(t, p.onCall("table set customers acme --starts 03/04/2026").stderr, `starts "03/04/2026"`)
	assert.Regexp(t, `:2: .*starts "soon"`, p.withInput("value,starts\nacme,soon\n", "table sync customers -").stderr)
}

func (p *inProcess) withInput(input, line string) outcome {
	var stdout, stderr strings.Builder
	code := Run(p.t.Context(), Process{
		Args: append(strings.Fields(line), "--admin", p.adminAddr), Getenv: func(string) string { return "" },
		Stdin: strings.NewReader(input), Stdout: &stdout, Stderr: &stderr,
	})
	return outcome{code, stdout.String(), stderr.String()}
}

func TestUsageTakesValuesFromStandardInput(t *testing.T) {
	p := serveRules(t, soldPlans)
	p.call("shop", "plan=pro,org=a b")
	got := p.withInput(" a b \r\n\r\nx,y\r\n", "usage shop plan=pro,org=@- --csv")
	assert.Regexp(t, `\n"plan=pro,org=a b",a b,,org,1,9,8,.*\n.*,"x,y",,org,0,9,9,.*\n$`, got.stdout)

	var many strings.Builder
	for i := range admin.UsagePage + 1 {
		fmt.Fprintln(&many, i)
	}
	assert.Equal(t, admin.UsagePage+2, strings.Count(p.withInput(many.String(), "usage shop plan=pro,org=@- --csv").stdout, "\n"))

	for input, want := range map[string]string{"\n": "has no values", "a\n\xff\n": "line 2 of standard input is not UTF-8", strings.Repeat("a", 1<<20): "line 1"} {
		got := p.withInput(input, "usage shop user=@-")
		assert.NotZero(t, got.code)
		assert.Contains(t, got.stderr, want)
	}
}

func TestReplayFollowsARowsStarts(t *testing.T) {
	var log string
	for _, day := range []string{"16", "17"} {
		log += strings.Repeat(`{"start_time": "2024-05-`+day+`T12:00:00Z", "c": "acme"}`+"\n", 5)
	}
	inFolder(t, "rules", soldPlans, "log", log, "calendar.csv", "value\nacme\n", "own.csv", "value,starts\nacme,2024-01-17\n")
	for file, refused := range map[string]int{"calendar.csv": 5, "own.csv": 0} {
		got := run(t, strings.Fields("replay --config rules --domain shop --descriptor c={c} --json log --table customers="+file)...)
		assert.Contains(t, got.stdout, fmt.Sprintf("\"calls\": 10,\n  \"refused\": %d,", refused), got.stderr)
	}
}
