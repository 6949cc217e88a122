package top

import (
	"cmp"
	"slices"
	"time"

	"envoy-rls/internal/desc"
	"envoy-rls/internal/engine"
)

const (
	// Window and LongWindow are how far back the two kinds of report go. Each moves a step at a time.
	Window     = steps * shortStep * time.Second
	LongWindow = steps * longStep * time.Second

	// Step is that of the Window.
	Step = shortStep * time.Second

	shortStep, longStep = 10, 120 // seconds
	steps               = 30

	// MaxKeys is how many keys a list has at most.
	MaxKeys = 100
)

// Key is a counter that refused, or a kind of descriptor that matched no rule. Its Text is of a recent call,
// except that the Descriptor of a shared counter is the pattern of all who share it.
type Key struct {
	ID string `json:"id"` // the same on every replica
	desc.Text
	Shared  bool          `json:"shared,omitempty"`
	Example string        `json:"example,omitempty"` // if Shared, the recent descriptor that Args names
	Limit   string        `json:"limit,omitempty"`
	Rate    string        `json:"rate,omitempty"`
	Reason  engine.Reason `json:"reason,omitempty"` // of the last refusal
	Cost    uint64        `json:"cost,omitempty"`   // of a refused call in the same second as that
}

// Tally is one replica's count of a key. It holds times, so it stays true after the replica has gone.
type Tally struct {
	Key
	Step   int64         // in seconds
	Last   int64         // Unix time of the last call
	Counts [steps]uint64 // by step, from that of Last backward
}

// countsAt returns the counts by step, from that of now backward.
func (t *Tally) countsAt(now int64) (counts [steps]uint64) {
	passed := min(t.stepsUntil(now), steps)
	copy(counts[passed:], t.Counts[:])
	return counts
}

func (t *Tally) stepsUntil(now int64) int64 { return max(now/t.Step-t.Last/t.Step, 0) }

// totalAt counts the whole window.
func (t *Tally) totalAt(now int64) uint64 { return t.totalSince(now - steps*t.Step) }

// totalSince counts the step that holds start, and those after it. A whole window touches one step more than a tally
// has, so a key that was seen in the step under way has lost the oldest.
func (t *Tally) totalSince(start int64) (total uint64) {
	n := t.Last/t.Step - start/t.Step + 1
	for _, count := range t.Counts[:min(max(n, 0), steps)] {
		total += count
	}
	return total
}

// Report is what one replica has seen. Each list has its highest count first.
type Report struct {
	Refused   []Tally
	Shadow    []Tally // would have been refused
	Unmatched []Tally
}

// First returns the report with at most n keys in each list.
func (r Report) First(n int) Report {
	first := func(list []Tally) []Tally { return list[:min(len(list), n)] }
	return Report{first(r.Refused), first(r.Shadow), first(r.Unmatched)}
}

// Add returns a report with the tallies of both.
func (r Report) Add(other Report) Report {
	return Report{append(r.Refused, other.Refused...), append(r.Shadow, other.Shadow...), append(r.Unmatched, other.Unmatched...)}
}

// Row is a key's count over all replicas.
type Row struct {
	Key
	Count    uint64    `json:"count"` // may be too low when thousands of keys are refused, never too high
	LastSeen time.Time `json:"last_seen"`
}

// Span rounds a stretch of time, of at most [LongWindow], up to whole steps of the report that covers it.
func Span(d time.Duration) time.Duration {
	step := Step
	if d > Window {
		step = longStep * time.Second
	}
	return (d + step - 1).Truncate(step)
}

// Merge adds up the tallies of any number of replicas over each step that touches the last span of time, and returns the
// highest [MaxKeys], highest first.
func Merge(tallies []Tally, span time.Duration, now time.Time) []Row {
	byID := map[string]Row{}
	for _, t := range tallies {
		row := byID[t.ID]
		row.Count += t.totalSince(now.Add(-span).Unix())
		if last := time.Unix(t.Last, 0).UTC(); last.After(row.LastSeen) {
			row.Key, row.LastSeen = t.Key, last
		}
		byID[t.ID] = row
	}
	rows := []Row{}
	for _, row := range byID {
		if row.Count > 0 {
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, func(a, b Row) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.ID, b.ID)) })
	return rows[:min(len(rows), MaxKeys)]
}
