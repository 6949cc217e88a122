package config_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"envoy-rls/internal/config"
	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/testenv"
)

const schemaPath = "docs/rules.schema.json"

func glob(t *testing.T, patterns ...string) []config.File {
	var files []config.File
	for _, pattern := range patterns {
		paths, err := filepath.Glob(testenv.RepoPath(t, pattern))
		require.NoError(t, err)
		for _, path := range paths {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			files = append(files, config.File{Name: path, Data: data})
		}
	}
	require.NotEmpty(t, files)
	return files
}

// examples returns the YAML blocks of the manual that start, after any comments, with a key.
func examples(t *testing.T, key string) []config.File {
	block := regexp.MustCompile("(?ms)^ *```yaml\n((?: *#[^\n]*\n)* *" + key + ":.*?)^ *```")
	var found []config.File
	for _, page := range glob(t, "README.md", "docs/*.md") {
		for _, at := range block.FindAllSubmatchIndex(page.Data, -1) {
			before := bytes.Count(page.Data[:at[2]], []byte("\n"))
			found = append(found, config.File{Name: page.Name, Data: page.Data[at[2]:at[3]], LineOffset: before})
		}
	}
	require.NotEmpty(t, found)
	return found
}

func compileSchema(t *testing.T) *jsonschema.Schema {
	schema, err := jsonschema.NewCompiler().Compile(testenv.RepoPath(t, schemaPath))
	require.NoError(t, err)
	return schema
}

func validate(schema *jsonschema.Schema, text []byte) error {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := schema.Validate(document); err != nil {
			return err
		}
	}
}

func TestExamplesLoadAndFitTheSchema(t *testing.T) {
	schema := compileSchema(t)
	isEnvoysFilter := func(f config.File) bool { return bytes.Contains(f.Data, []byte("\ntimeout:")) } // It has a domain too.
	files := slices.Concat(slices.DeleteFunc(examples(t, "domain"), isEnvoysFilter), glob(t, "examples/limits/*", "examples/rules/*", "examples/recipes/*/rules.yaml"))
	for _, file := range append(files, config.File{Name: "everyKey", Data: []byte(everyKey)}) {
		assert.Empty(t, config.Parse([]config.File{file}, config.Options{}).Problems.String())
		assert.NoError(t, validate(schema, file.Data), "%s:%d", file.Name, file.LineOffset)
	}
	for _, file := range examples(t, "overlay") {
		assert.Empty(t, parse(withOverlay(t, string(file.Data))).Problems.String(), "%s:%d", file.Name, file.LineOffset)
	}
}

func TestManualAndSchemaHaveTheParsersKeysAndChoices(t *testing.T) {
	type definition struct {
		Properties, Definitions map[string]*definition
		Enum                    []string
		AnyOf                   []definition
		Maximum, MaxItems       uint64
	}
	var root definition
	require.NoError(t, json.Unmarshal([]byte(testenv.RepoFile(t, schemaPath)), &root))
	defined := root.Definitions
	defined[""] = &root

	manual := testenv.RepoFile(t, "docs/rules.md") + testenv.RepoFile(t, "docs/limits.md")
	for name, keys := range config.Keys {
		assert.ElementsMatch(t, keys, slices.Collect(maps.Keys(defined[name].Properties)), name)
		for _, key := range keys {
			assert.Contains(t, manual, "| `"+key+"` |")
		}
	}
	assert.Equal(t, yamlfile.Names(algo.Rates), defined["algorithm"].Enum)
	assert.Equal(t, yamlfile.Names(limits.Charges), defined["charge"].Enum)
	assert.Equal(t, yamlfile.Names(limits.FailureModes), defined["failure_mode"].Enum)
	assert.Equal(t, yamlfile.Names(limits.HeaderStyles), root.Properties["headers"].Enum)
	assert.Equal(t, yamlfile.Names(limits.BodyStyles), root.Properties["body"].Enum)
	assert.Equal(t, yamlfile.Names(limits.Units), defined["unit"].AnyOf[0].Enum)
	assert.EqualValues(t, limits.MaxLimitsPerRule, defined["descriptor"].Properties["rate_limits"].MaxItems)
	assert.EqualValues(t, limits.MaxPeriod/time.Second, defined["unit_multiplier"].Maximum)
	assert.EqualValues(t, algo.MaxReservations, defined["max"].Maximum)
	assert.EqualValues(t, limits.MaxCooldowns, defined["cooldown"].AnyOf[1].MaxItems)
	for _, key := range []string{"requests_per_unit", "burst", "cost"} {
		assert.EqualValues(t, limits.MaxAmount, defined[key].Maximum, key)
	}
}

// The schema marks all that one mapping's keys can show to be wrong or ignored.
func TestSchemaAndParserAgree(t *testing.T) {
	schema := compileSchema(t)
	for descriptor, good := range map[string]bool{
		"value: 404":                            true,
		"cidr: 10.0.0.0/8":                      true,
		"rate_limit: {RATE, cooldown: 1h30.5m}": true,
		"rate_limit: {RATE, cost: 0}":           true,
		"rate_limit: {unlimited: false, RATE}":  true,

		"rate_limit: {algorithm: concurrency, max: 5, lease: 2m}":          true,
		"rate_limits: [{name: a, algorithm: concurrency, max: 0}]":         true,
		"rate_limit: {RATE, cooldown: [1m, 24h], forget_after: 1h}":        true,
		"rate_limit: {algorithm: concurrency}":                             false,
		"rate_limit: {algorithm: concurrency, max: 50001}":                 false,
		"rate_limit: {algorithm: concurrency, max: 5, RATE}":               false,
		"rate_limit: {algorithm: concurrency, max: 5, unit_multiplier: 2}": false,
		"rate_limit: {RATE, max: 5}":                                       false,
		"rate_limit: {RATE, cooldown: []}":                                 false,
		"rate_limit: {RATE, cooldown: [1m, 5]}":                            false,
		"rate_limit: {RATE, lease: 60}":                                    false,

		"rate_limit: {RATE, retain: 35d}":        true,
		"rate_limit: {RATE, retain: 35}":         false,
		"rate_limit: {RATE, retain: 1.5d}":       false,
		"rate_limit: {RATE, notify_at: [1, .5]}": true,
		"rate_limit: {RATE, notify_at: 0.8}":     false,
		"rate_limit: {RATE, notify_at: [80]}":    false,
		"rate_limit: {RATE, notify_at: [80%]}":   false,
		"rate_limit: {RATE, notify_at: [0]}":     false,
		"rate_limit: {RATE, notify_at: [NaN]}":   false,
		"rate_limit: {RATE, notify_at: [1, 1]}":  false,

		"valeu: a":                            false,
		"value: a, regex: a":                  false,
		"values: [a], cidr: 10.0.0.0/8":       false,
		"values: []":                          false,
		`regex: ""`:                           false,
		"exempt: 1":                           false,
		"failure_mode: deny":                  false,
		"rate_limit: {unit: day}":             false,
		"rate_limit: {requests_per_unit: 1}":  false,
		"rate_limit: {RATE, cooldown: 30}":    false,
		"rate_limit: {RATE, shadow_mode: on}": false,
		"rate_limit: {RATE, cost: -1}":        false,
		"rate_limit: {RATE, replaces: [a]}":   false,
		"rate_limit: {unlimited: true, RATE}": false,
		"rate_limits: [{RATE}]":               false,

		"rate_limit: {RATE, count_by: [k, k]}":               false,
		"rate_limit: {RATE, time_zone: Local}":               false,
		"rate_limit: {RATE}, rate_limits: [{name: a, RATE}]": false,
	} {
		text := "{domain: d, descriptors: [{key: k, " + strings.ReplaceAll(descriptor, "RATE", "unit: DAY, requests_per_unit: 1") + "}]}"
		assert.Equal(t, good, len(parse(config.Options{}, text).Problems) == 0, "parser: %s", descriptor)
		assert.Equal(t, good, validate(schema, []byte(text)) == nil, "schema: %s", descriptor)
	}
}
