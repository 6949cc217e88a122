package config

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"envoy-rls/internal/config/yamlfile"
	"envoy-rls/internal/limits"
)

const (
	pollInterval = 250 * time.Millisecond
	settlePolls  = 2 // for which changed files must stay as they are, lest a half-written one be read
)

// Document is rules that come from no file.
type Document interface {
	// Weight is the most memory that loading it takes, in bytes.
	Weight() int64
	// Tree has the keys of a rule file. It is made for every load, so that only the far smaller source is kept between them.
	Tree() (name string, root yamlfile.Value, err error)
}

// Reloader loads rules again whenever their files, the overlay or a table's file change. It is safe for concurrent use.
type Reloader struct {
	path    string
	options Options
	report  func(Result)

	mu       sync.Mutex
	loaded   stamp           // of the files at the last attempt, good or bad
	good     *limits.RuleSet // the rules in force
	pushed   []Document      // the latest, good or bad; nil before the first
	sheets   sheets
	problems Problems // of the last attempt
}

// NewReloader returns a reloader of the file or folder at path or, if that is empty, of the rules given to
// [Reloader.Push]. report is told of every attempt, one at a time and in order, and must not call the reloader.
// A result without rules means that the last ones stay in force.
func NewReloader(path string, options Options, report func(Result)) *Reloader {
	return &Reloader{path: path, options: options, report: report, sheets: sheets{}}
}

// Reload makes an attempt now, whether or not anything has changed. Before the first push it only checks the overlay.
func (r *Reloader) Reload() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.sheets)
	r.loaded = takeSnapshot(r.path, r.options).stamp
	result := r.load()
	r.conclude(result)
	return result.Err()
}

// Push makes an attempt with new documents. Control planes send rejected rules again and again, so a failure just like
// the last is returned but not reported. The error is for the control plane, and so quotes no table's cell.
func (r *Reloader) Push(documents []Document) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pushed = append([]Document{}, documents...) // Not nil, even if there are none.
	result := r.load()
	if result.Rules != nil || !slices.Equal(result.Problems, r.problems) {
		r.conclude(result)
	}
	return result.RedactedErr()
}

// Run polls the files until ctx ends. Polling, unlike change notification, is not misled by swapped links, renamed
// folders or network file systems.
func (r *Reloader) Run(ctx context.Context) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	last := new(snapshot)
	for quiet := 0; ; quiet++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if quiet > settlePolls && last.stillHolds() {
			continue
		}
		before := last.stamp
		last = takeSnapshot(r.path, r.options)
		if last.stamp != before || quiet >= settlePolls && !r.reloadIfNew(last.stamp) {
			quiet = 0
		}
	}
}

// reloadIfNew returns false if the files changed again while they were read.
func (r *Reloader) reloadIfNew(settled stamp) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if settled == r.loaded {
		return true
	}
	result := r.load()
	if takeSnapshot(r.path, r.options).stamp != settled {
		return false // It may be a mixture of old and new files.
	}
	r.loaded = settled
	r.conclude(result)
	return true
}

func (r *Reloader) load() Result {
	b := newBuilder(r.options, r.sheets)
	if r.path == "" {
		return b.build(r.pushed)
	}
	return r.noteLosses(b.load(r.path))
}

func (b *builder) build(documents []Document) Result {
	var weight int64
	for _, document := range documents {
		weight += document.Weight()
	}
	if !b.Reserve(limits.Source{File: "xds"}, weight) {
		return b.result()
	}
	for _, document := range documents {
		if name, root, err := document.Tree(); err != nil {
			b.Errorf(limits.Source{File: name}, "%v", err)
		} else {
			b.addDocument(b.Tree(name, root))
		}
	}
	return b.result()
}

func (r *Reloader) conclude(result Result) {
	r.problems = result.Problems
	if result.Rules != nil {
		if r.path == "" && r.pushed == nil {
			return // The overlay is sound, but an empty rule set would pass for the first rules.
		}
		r.good = result.Rules
	}
	r.report(result)
}

// noteLosses keeps files that vanish from switching limits off in silence.
func (r *Reloader) noteLosses(result Result) Result {
	if r.good == nil || result.Rules == nil {
		return result
	}
	if len(result.Rules.Domains) == 0 && len(r.good.Domains) > 0 {
		return Result{Problems: Problems{{
			Source: limits.Source{File: r.path}, Severity: Error,
			Message: "all rule files are gone; to switch every limit off, leave a file with a domain and no descriptors",
		}}}
	}
	for _, old := range r.good.Domains {
		if d := result.Rules.Domain(old.Name); !old.Empty() && (d == nil || d.Empty()) {
			result.Problems = append(result.Problems, Problem{
				Source: limits.Source{File: old.Source.File}, Severity: Warning,
				Message: fmt.Sprintf("the rules of domain %.80q are gone, so its calls are no longer limited", old.Name),
			})
		}
	}
	return result
}
