package settings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"envoy-rls/internal/config/tablefile"
)

// repeated adds to what it has read before. The items are still to be split at their commas.
func repeated(field *[]string, kind string) *value {
	return &value{kind: kind, parse: func(text string) error {
		*field = append(*field, text)
		return nil
	}}
}

// deriveTableFormats joins --list and --column with --table, in whatever order they came.
func (s *Settings) deriveTableFormats() error {
	files, formats := s.Rules.Options.Tables, map[string]tablefile.Format{}
	for _, text := range s.raw.tableLists {
		for name := range strings.SplitSeq(text, ",") {
			formats[strings.TrimSpace(name)] = tablefile.Format{List: true}
		}
	}
	for _, text := range splitColumns(s.raw.tableColumns) {
		name, column, named := strings.Cut(text, ":")
		if !named || strings.Contains(name, "=") {
			if len(files) != 1 {
				return fmt.Errorf("--column %s: say which --table it is for, as in customers:value=ID", text)
			}
			name, column = slices.Collect(maps.Keys(files))[0], text
		}
		format := formats[name]
		if err := format.AddColumn(column); err != nil {
			return fmt.Errorf("--column: %w", err)
		}
		formats[name] = format
	}
	for name, format := range formats {
		if files[name] == "" {
			return fmt.Errorf("--list or --column names the table %q, which has no file; add --table %[1]s=FILE", name)
		}
		if err := format.Validate(); err != nil {
			return fmt.Errorf("the table %s: %w", name, err)
		}
	}
	if len(formats) > 0 {
		s.Rules.Options.TableFormats = formats
	}
	return nil
}

// splitColumns takes a comma with no "=" after it to be part of a heading.
func splitColumns(texts []string) (columns []string) {
	for _, text := range texts {
		for i, part := range strings.Split(text, ",") {
			if i > 0 && !strings.Contains(part, "=") {
				columns[len(columns)-1] += "," + part
			} else {
				columns = append(columns, strings.TrimSpace(part))
			}
		}
	}
	return columns
}
