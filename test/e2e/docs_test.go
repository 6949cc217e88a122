package e2e

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
)

// snippet is a YAML block whose preceding line links to the file it comes from.
var snippet = regexp.MustCompile("\\]\\(([^)]+\\.yaml)\\)[^\n]*\n\n```yaml\n((?s:.*?))```")

func TestSnippetsInTheDocsAreExcerptsOfTestedFiles(t *testing.T) {
	for _, page := range []string{"docs/recipes.md", "docs/getting-started.md"} {
		text := testenv.RepoFile(t, page)
		snippets := snippet.FindAllStringSubmatch(text, -1)
		assert.Len(t, snippets, strings.Count(text, "```yaml"), "%s: each YAML block must follow a link to its file", page)
		for _, s := range snippets {
			file, excerpt := path.Join("docs", s[1]), s[2]
			assert.True(t, containsIndented(testenv.RepoFile(t, file), excerpt), "%s: %s no longer has\n%s", page, file, excerpt)
		}
	}
}

// containsIndented reports whether text has the lines of excerpt, all indented alike.
func containsIndented(text, excerpt string) bool {
	lineStart := regexp.MustCompile(`(?m)^.`)
	for depth := range 40 {
		if strings.Contains("\n"+text, "\n"+lineStart.ReplaceAllString(excerpt, strings.Repeat(" ", depth)+"$0")) {
			return true
		}
	}
	return false
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	link, heading := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`), regexp.MustCompile(`(?m)^#+ (.+)$`)
	punctuation := regexp.MustCompile(`[^\w -]`)
	root := os.DirFS(testenv.RepoPath(t, "."))
	pages, err := fs.Glob(root, "docs/*.md")
	require.NoError(t, err)
	for _, page := range append(pages, "README.md", "CONTRIBUTING.md", "CHANGELOG.md") {
		for _, l := range link.FindAllStringSubmatch(testenv.RepoFile(t, page), -1) {
			file, anchor := path.Join(path.Dir(page), cmp.Or(l[1], path.Base(page))), l[2]
			if _, err := fs.Stat(root, file); !assert.NoError(t, err, page) || anchor == "" {
				continue
			}
			var anchors []string
			for _, h := range heading.FindAllStringSubmatch(testenv.RepoFile(t, file), -1) {
				anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-"))
			}
			assert.Contains(t, anchors, anchor, "%s links to %s", page, file)
		}
	}
}
