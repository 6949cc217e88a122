// Package config turns rule files, or rules pushed by a control plane, into a [limits.RuleSet], and keeps it current.
//
// It decides what is valid and says what is not. It does not match descriptors or count, and it knows nothing of gRPC,
// logs or metrics: every attempt ends in a [Result], for the caller to use and report.
//
// # Watching files
//
// The service looks at the files four times a second, and reads them once they have not changed for half a second. A
// very large folder takes longer, so that watching it stays cheap:
//
//   - The service looks at 1,000 files each time, so 4,000 a second. In a larger folder, an edit to one file waits up
//     to a second more for each further 4,000 files. A ConfigMap's update replaces every file, so it is seen at the
//     next look.
//   - An edit that keeps a file's size and modification time waits up to a second more for every 64 files.
//   - Loading adds to these times, and takes seconds for tens of thousands of rules. Calls are answered meanwhile.
//
// # Memory
//
// What a load will need is worked out before anything is parsed, from the size and the punctuation of its text. A load
// that needs under 32 MiB is never refused. Three things take far more memory than their text, and are weighed before
// anything is built from them:
//
//   - A YAML alias, which takes as much as the text that it stands for.
//   - A regex with a large count or class, such as x{1000} or \pL.
//   - A long key or value above many rules.
//
// A replica that is starting holds no old rules, so it may load what a running one refuses.
//
// # Oddities
//
// A file that envoyproxy/ratelimit loads means the same here. These load with a warning:
//
//   - One of its keys in the wrong place, such as shadow_mode inside rate_limit, means nothing.
//   - Of a key that is twice in one mapping the later counts, but two rate_limit or metadata mappings are combined.
//   - << after a key that it also sets gives the merged value.
//   - An amount of 010 is 8.
//
// yes, no, on and off are booleans where one is expected. A value keeps its text, so value: 010 matches 010.
package config

import (
	"errors"
	"slices"

	"envoy-rls/internal/config/tablefile"
	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
)

// Files and their problems are those of the YAML reader.
type (
	File     = yamlfile.File
	Problem  = yamlfile.Problem
	Problems = yamlfile.Problems
)

// The severities of a [Problem].
const (
	Error   = yamlfile.Error
	Warning = yamlfile.Warning
)

// Options say how rules are found and read.
type Options struct {
	Defaults     limits.Settings // for what neither a file nor the overlay sets
	MergeDomains bool            // a domain may be spread over several documents
	Overlay      string          // path of an overlay file, if any

	// Tables are the files of tables, by name. They load with the rules: an error in either leaves both as they were.
	Tables       map[string]string
	TableFormats map[string]tablefile.Format // of those that are not plain CSV

	HideValues bool // no problem quotes a table's cell

	CalendarMonths bool // a fixed window of a month follows UTC's calendar unless it has a time zone

	IgnoreDotFiles bool // skip a folder's entries whose names start with a dot

	// Prefix, if set, selects from a folder as envoyproxy/ratelimit does with RUNTIME_APPDIRECTORY: "config" takes the
	// subfolder config, and also entries such as config.yaml.
	Prefix string
}

// Result is the outcome of one attempt to load rules.
type Result struct {
	Rules    *limits.RuleSet // nil if any problem is an error
	Tables   table.Set       // those of [Options.Tables]
	Problems Problems        // by file and line
}

// Err returns all the errors, one a line, or nil if there are rules.
func (r Result) Err() error {
	if r.Rules != nil {
		return nil
	}
	return errors.New(r.Problems.Errors().String())
}

// RedactedErr is [Result.Err] without the text of any table's cell, for those who may not see clients' values.
func (r Result) RedactedErr() error {
	r.Problems = r.Problems.Redacted()
	return r.Err()
}

// Load reads the rules in a file, or in all the files of a folder and its subfolders.
func Load(path string, options Options) Result { return newBuilder(options, sheets{}).load(path) }

// Parse reads the rules in files that are already in memory.
func Parse(files []File, options Options) Result {
	return newBuilder(options, sheets{}).parse(slices.Values(files))
}
