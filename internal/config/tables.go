package config

import (
	"maps"
	"os"
	"slices"

	"envoy-rls/internal/config/tablefile"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
)

// sheets remembers large table files from one load to the next, so that an edit to the rules does not read them again.
type sheets map[string]keptSheet

type keptSheet struct {
	file   entry
	format tablefile.Format
	sheet  *tablefile.Sheet
}

func (s sheets) read(path string, format tablefile.Format) (*tablefile.Sheet, error) {
	if kept, ok := s[path]; ok && !kept.file.changed() && kept.format.Equal(format) {
		return kept.sheet, nil
	}
	delete(s, path)
	file := stat(path)
	if file.info != nil && file.info.Size() > table.MaxBytes {
		return nil, tablefile.ErrTooLarge
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, cause(err)
	}
	defer f.Close()
	sheet := tablefile.Read(path, f, format)
	if file.info != nil && file.info.Size() > hashedBytes && sheet.Table != nil {
		s[path] = keptSheet{file, format, sheet}
	}
	return sheet, nil
}

// readTables reads the files of [Options.Tables], and compares them with the rules.
func (b *builder) readTables(rules *limits.RuleSet) (tables table.Set) {
	for _, name := range slices.Sorted(maps.Keys(b.options.Tables)) {
		path := b.options.Tables[name]
		sheet, err := b.sheets.read(path, b.options.TableFormats[name].For(rules, name))
		if err != nil {
			b.Errorf(limits.Source{File: path}, "%v", err)
			continue
		}
		problems := sheet.Check(rules, name)
		if b.options.HideValues || rules.SecretTable(name) {
			problems = problems.Redacted()
		}
		for _, p := range problems {
			b.Add(p)
		}
		tables = tables.With(name, sheet.Table)
	}
	return tables
}

// tableFiles returns the files of [Options.Tables] as they now are.
func (o Options) tableFiles() (files []entry) {
	for _, path := range slices.Sorted(maps.Values(o.Tables)) {
		file := stat(path)
		file.wanted = true
		files = append(files, file)
	}
	return files
}
