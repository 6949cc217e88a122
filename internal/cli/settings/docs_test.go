package settings

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
)

func TestGeneratedSettingsPage(t *testing.T) {
	const path, marker = "docs/settings.md", "<!-- From here on, `make generate` writes this page from internal/cli/settings/table.go. -->\n"
	introduction, _, found := strings.Cut(testenv.RepoFile(t, path), marker)
	require.True(t, found)

	var page strings.Builder
	page.WriteString(introduction + marker)
	for _, section := range New(new(pflag.FlagSet)).table {
		fmt.Fprintf(&page, "\n## %s\n\n| Setting | Default | Meaning |\n|---|---|---|\n", section.title)
		for _, row := range section.settings {
			fmt.Fprintf(&page, "| %s | %s | %s |\n", code("<br>", spellings(row)...), code("", row.value.preset), row.help)
		}
	}
	page.WriteString("\n## Without effect\n\nThe service logs each of these that is set, once, as a warning at the start.\n\n")
	page.WriteString("| Variables | Because |\n|---|---|\n")
	for _, group := range withoutEffect {
		fmt.Fprintf(&page, "| %s | %s |\n", code(", ", group.variables...), group.reason)
	}
	testenv.Generated(t, path, page.String())
}

// spellings leaves out the RLS_ variable, which follows from the flag.
func spellings(row setting) []string {
	switch {
	case row.flag == "":
		return []string{row.variable}
	case row.value.kind == boolKind:
		return []string{row.name(), row.variable}
	default:
		return []string{row.name() + " " + row.value.kind, row.variable}
	}
}

func code(separator string, texts ...string) string {
	var spans []string
	for _, text := range texts {
		if text != "" {
			spans = append(spans, "`"+text+"`")
		}
	}
	return strings.Join(spans, separator)
}
