package yamlfile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/config/yamlfile"
)

func read(text string) (*yamlfile.Reader, []yamlfile.Node) {
	r := new(yamlfile.Reader)
	return r, r.Documents(yamlfile.File{Name: "f", Data: []byte(text)})
}

func TestFilesPastABoundAreRefused(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + "x" + strings.Repeat("]", depth) }
	laughs := "a0: &a0 " + strings.Repeat("ha", 50) + "\n"
	for i := 1; i < 30; i++ {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 10))
	}
	for want, text := range map[string]string{
		"f: error: the file is larger than 16 MiB":             strings.Repeat("#", yamlfile.MaxSize+1),
		"f:1: error: nested more than 200 levels":              nested(yamlfile.MaxDepth + 1),
		"exceeded max depth":                                   nested(1_000_000),
		"f:7: error: aliases make the file larger than 16 MiB": laughs,
		"f:1: error: nested more than 200 levels deep, or an":  "&a {<<: *a}",
	} {
		r, documents := read(text)
		assert.Empty(t, documents)
		assert.Contains(t, r.Problems().String(), want)
	}
	r, _ := read(nested(yamlfile.MaxDepth))
	assert.Empty(t, r.Problems())
}

func TestProblemsAreListedOnceAndBounded(t *testing.T) {
	r, documents := read("- &a {b: maybe}\n- *a\n")
	for _, item := range documents[0].List() {
		item.Map().Get("b").Bool()
	}
	assert.Equal(t, `f:1: error: b must be true or false, not "maybe"`, r.Problems().String())

	r, documents = read(strings.Repeat("- x\n", 1000))
	for _, item := range documents[0].List() {
		item.Warnf("doubtful")
	}
	documents[0].Errorf("wrong")
	warnings := r.Problems().Warnings()
	require.Len(t, warnings, 201)
	assert.Equal(t, "only the first 200 warnings are listed", warnings[200].Message)
	assert.Len(t, r.Problems().Errors(), 1, "warnings must not crowd out an error")
}

func TestMappingsUnderOneKeyAreCombined(t *testing.T) {
	_, documents := read("a: {x: 1, y: 1}\na: {y: 2}\na: {z: 3}")
	assert.JSONEq(t, `{"x": 1, "y": 2, "z": 3}`, string(documents[0].Map().Get("a").Object()))
}

func TestMisspeltKeyIsNotAlsoMissing(t *testing.T) {
	r, documents := read("nmae: a")
	m := documents[0].Map()
	m.Allow("name", "size")
	m.Require("name")
	m.Require("size")
	assert.Equal(t, `f:1: error: unknown key "nmae"; did you mean "name"?
f:1: error: the document has no "size"`, r.Problems().String())
}
