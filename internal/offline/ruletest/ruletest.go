// Package ruletest runs users' tests of their rules: calls at stated times, and what must come of them.
//
// The calls go to the production engine, over counters in memory and a clock that moves only when a test says so. The
// package knows nothing of Redis, gRPC or terminals, and leaves it to its caller to load the rules.
package ruletest

import (
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
)

// The bounds of a test file, which keep a slip of the finger from running for hours.
const (
	MaxTimes    = 10_000_000 // of one step
	MaxWork     = 50_000_000 // descriptors sent by one file
	MaxReplicas = 1000
)

// The clock starts at the beginning of a year, a month and a week, and stays where the model's arithmetic is exact.
var (
	start    = time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)
	earliest = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)
	latest   = time.Date(2100, time.January, 1, 0, 0, 0, 0, time.UTC)
)

// File is a test file.
type File struct {
	Rules string // path of the rules, as written
	Tests []Test
}

// Test is a story that starts with every budget whole.
type Test struct {
	Name     string
	Source   limits.Source
	replicas int
	tables   map[string]*table.Table // in place of the caller's of those names
	steps    []step
}

// step is a call, made one or more times.
type step struct {
	source    limits.Source
	call      limits.Call
	at        time.Time // of the first
	every     time.Duration
	times     int
	redisDown bool
	response  response

	expect    []expectation
	unmatched bool // the call is meant to match no rule
}

// expectation compares text, in the form that its [facts] entry gives.
type expectation struct {
	source     limits.Source
	fact, want string
}

// Result is how a test went.
type Result struct {
	Name     string    `json:"name"`
	Source   string    `json:"source"`
	Passed   bool      `json:"passed"`
	Failures []Failure `json:"failures,omitempty"` // of the first step that failed, after which the test stops
	Notes    []string  `json:"notes,omitempty"`    // on what happened in that step
}

// Failure is an expectation that was not met.
type Failure struct {
	Source string `json:"source"`
	Key    string `json:"key"`
	Want   string `json:"want"`
	Got    string `json:"got"`
}
