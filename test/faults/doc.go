// Package faults breaks real Redis deployments under the real binary, and holds it to docs/reliability.md.
//
// Each fault is a function that asserts counts and verdicts, and returns a sentence on what it saw. TestFaults runs
// short versions, with timeouts so long that a busy machine changes no outcome. TestReport, behind the build tag
// faults, runs them at full size, and prints the sentences as a table.
package faults
