package tablefile

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"envoy-rls/internal/limits"
)

// The columns that are no limit's.
var ownColumns = []string{"value", "group", "parent", "starts", "expires"}

// Format is what a file cannot say of itself. The zero Format is CSV whose headings are the columns' names.
type Format struct {
	// List is for one value a line, as blocklists are published.
	List bool
	// Columns has the file's heading for a column, by the column's name. Both are in lower case. A file that needs this
	// was made for other readers, so its remaining columns are read only if they are our own or in limitNames.
	Columns map[string]string

	limitNames []string
}

// AddColumn takes NAME=HEADING, as --column does.
func (f *Format) AddColumn(text string) error {
	name, theirs, _ := strings.Cut(text, "=")
	name, theirs = heading(name), heading(theirs)
	if name == "" || theirs == "" {
		return fmt.Errorf("want a column's name and the file's heading for it, as in value=ID, not %.80q", text)
	}
	for other, taken := range f.Columns {
		switch {
		case other == name && taken != theirs:
			return fmt.Errorf("the column %.80q is given two headings, %.80q and %.80q", name, taken, theirs)
		case other != name && taken == theirs:
			return fmt.Errorf("the heading %.80q is given for two columns, %.80q and %.80q", theirs, other, name)
		}
	}
	if f.Columns == nil {
		f.Columns = map[string]string{}
	}
	f.Columns[name] = theirs
	return nil
}

// Validate finds settings that contradict each other.
func (f Format) Validate() error {
	if f.List && len(f.Columns) > 0 {
		return errors.New("a list has no columns; give either --list or --column")
	}
	return nil
}

// For returns the format for the table of that name under these rules.
func (f Format) For(rules *limits.RuleSet, name string) Format {
	if len(f.Columns) > 0 {
		f.limitNames = vocabularyOf(rules, name).columns()
	}
	return f
}

// Equal reports whether both formats make the same of any file.
func (f Format) Equal(other Format) bool {
	return f.List == other.List && maps.Equal(f.Columns, other.Columns) && slices.Equal(f.limitNames, other.limitNames)
}

// headingOf returns what the file calls a column.
func (f Format) headingOf(name string) string {
	if theirs, renamed := f.Columns[name]; renamed {
		return theirs
	}
	return name
}

// columnUnder returns the name of the column that has this heading, or "" if it is not to be read.
func (f Format) columnUnder(theirs string) string {
	for name := range f.Columns {
		if f.Columns[name] == theirs {
			return name
		}
	}
	wanted := slices.Contains(ownColumns, theirs) || slices.Contains(f.limitNames, theirs)
	if len(f.Columns) == 0 || wanted && f.Columns[theirs] == "" {
		return theirs
	}
	return ""
}
