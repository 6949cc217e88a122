package config_test

import (
	"fmt"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/config"
)

func limitMemory(t *testing.T, bytes int64) {
	before := debug.SetMemoryLimit(bytes)
	t.Cleanup(func() { debug.SetMemoryLimit(before) })
}

// numbered repeats text with a number in place of each #.
func numbered(count int, text string) string {
	var all strings.Builder
	for n := range count {
		all.WriteString(strings.ReplaceAll(text, "#", fmt.Sprint(n)))
	}
	return all.String()
}

// Each of these is valid, and takes memory in another way.
func TestRulesThatDoNotFitInMemoryAreRefused(t *testing.T) {
	limitMemory(t, 48<<20)
	for step, descriptors := range map[string]string{
		"parsing":   "- {key: k, metadata: {a: [" + strings.Repeat("1,", 2<<20) + "]}}",
		"aliases":   "- {key: k, values: &v [" + numbered(2000, "#,") + "]}\n" + numbered(1000, "- {key: k#, values: *v}\n"),
		"compiling": "- {key: k, regex: '" + strings.Repeat("x{1000}", 3000) + "'}",
		"classes":   "- {key: k, regex: '" + strings.Repeat(`\pL`, 10_000) + "'}",
		"stars":     "- {key: k, value: &v '" + strings.Repeat("*", 100_000) + "'}\n" + numbered(20, "- {key: k#, value: *v}\n"),
		"tags":      "...\n%TAG !e! " + strings.Repeat("t", 1<<20) + "\n---\n" + strings.Repeat("- !e!x y\n", 500),
		"indexing":  "- key: " + strings.Repeat("k", 1<<20) + "\n  descriptors:\n" + numbered(500, "  - key: k#\n"),
	} {
		result := parse(config.Options{}, "domain: d\ndescriptors:\n"+descriptors)
		assert.Nil(t, result.Rules, step)
		require.Len(t, result.Problems, 1, step)
		assert.Contains(t, result.Problems[0].Message, "and it is 48 MiB", step)
	}
}

func TestFilesAreWeighedTogetherBeforeAnyIsParsed(t *testing.T) {
	files := []config.File{{Name: "broken", Data: []byte("@")}}
	for n := range 20 {
		text := fmt.Sprintf("domain: d%d\ndescriptors:\n%s", n, numbered(4000, "- key: k#\n"))
		files = append(files, config.File{Name: fmt.Sprint(n), Data: []byte(text)})
	}
	limitMemory(t, 48<<20)
	problems := config.Parse(files, config.Options{}).Problems
	require.Len(t, problems, 1)
	var needed int64
	_, advice, _ := strings.Cut(problems[0].Message, "needs a Go memory limit of ")
	_, err := fmt.Sscan(advice, &needed)
	require.NoError(t, err, problems)

	limitMemory(t, (needed+1)<<20)
	assert.Len(t, clean(t, config.Parse(files[1:], config.Options{})).Domains, 20, "the limit that the message names is enough")
}

func TestTwentyThousandRulesReloadInTheChartsMemory(t *testing.T) {
	limitMemory(t, 384<<20)
	text := "domain: d\ndescriptors:\n" + numbered(20_000,
		"  - {key: user, value: 0b7e-4c1d-9f3a-#, rate_limit: {name: n#, requests_per_unit: 100, unit: minute, algorithm: token_bucket}}\n")
	old := clean(t, parse(config.Options{}, text))
	assert.Len(t, clean(t, parse(config.Options{}, text)).Limits, len(old.Limits))
}

func TestOrdinaryRulesLoadWhenMemoryIsShort(t *testing.T) {
	limitMemory(t, 1)
	assert.Len(t, clean(t, parse(config.Options{}, perMinute("d", "k", 1))).Limits, 1)
}

func TestAnAliasCanReadAListAgain(t *testing.T) {
	rules := clean(t, parse(config.Options{}, `
domain: d
descriptors:
  - &a {key: a, descriptors: &below [{key: x, descriptors: [{key: y}]}]}
  - {key: b, descriptors: *below}
  - {<<: *a, key: c}`))
	require.Len(t, rules.Domains[0].Rules, 3)
	for _, rule := range rules.Domains[0].Rules {
		assert.Equal(t, rule.Key+",x,y", rule.Children[0].Children[0].Path)
	}
}
