// Package history keeps who changed what, and why: the latest overrides, resets, changes to tables and reloads, in a
// store that all replicas share. It knows neither Redis nor HTTP, and takes each change as text.
package history

import (
	"fmt"
	"strings"
	"time"

	"envoy-rls/internal/desc"
)

// Entry is one change, as it is stored and shown. Replicas of different releases read each other's, so a field may be
// added but not changed.
type Entry struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`    // by the clock of the replica
	Replica string    `json:"replica"` // that took the change; of a reload, the first to make it
	Change
	Author
}

// Change is what was done, and to what: a descriptor, a table, one of its rows or, with none of those, the rules.
type Change struct {
	Action     Action   `json:"action"`
	Domain     string   `json:"domain,omitempty"`
	Descriptor string   `json:"descriptor,omitempty"` // from a [desc.Viewer], which hides its values if they must be
	Table      string   `json:"table,omitempty"`
	Value      string   `json:"value,omitempty"`   // of a row; the [Journal] hides it if it must be
	Details    []string `json:"details,omitempty"` // a line each; none may hold a value that a client sent
}

// Action is a kind of change.
type Action string

// The actions.
const (
	OverrideSet     Action = "override_set"
	OverrideRemoved Action = "override_removed"
	TopUpMade       Action = "topup_made"
	TopUpRemoved    Action = "topup_removed"
	Reset           Action = "reset"
	TableSynced     Action = "table_synced"
	RowSet          Action = "row_set"
	RowRemoved      Action = "row_removed"
	Reload          Action = "reload"
)

// Author is who made a change. Only the address is the service's own observation; the rest is what the caller says.
type Author struct {
	By      string `json:"by,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Address string `json:"address,omitempty"`
}

// What an entry may hold, so that the whole history is a few megabytes at most.
const (
	MaxBy     = 100 // bytes
	MaxReason = 500

	maxDetails = 24
	maxLine    = 300
)

// bounded returns the change within those bounds, and printable.
func (c Change) bounded(hideValues bool) Change {
	if c.Table, c.Value = line(c.Table), line(c.Value); hideValues && c.Value != "" {
		c.Value = desc.Hidden
	}
	all := c.Details
	c.Details = nil
	for _, detail := range all[:min(len(all), maxDetails)] {
		c.Details = append(c.Details, line(detail))
	}
	if more := len(all) - maxDetails; more > 0 {
		c.Details = append(c.Details, fmt.Sprintf("and %d more", more))
	}
	return c
}

func line(text string) string {
	if text = desc.Printable(text); len(text) > maxLine {
		return strings.ToValidUTF8(text[:maxLine], "") + "..."
	}
	return text
}
