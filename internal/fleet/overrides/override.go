// Package overrides keeps operators' temporary changes to limits where all replicas read them, and puts them in force on
// this one. It knows neither Redis nor HTTP.
//
// Of two overrides that apply to a limit, the later wins. If both name the same limit, the later replaces the earlier
// for good. Otherwise the earlier applies again when the later ends.
//
// On a shared counter, a lower amount has a counter of its own, without cooldown, retain or notify_at. But if the
// counter is shared only between one customer's plans, what that customer has already used counts against the lower
// amount.
package overrides

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"time"

	"envoy-rls/internal/desc"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/limits"
)

// Override changes one limit of one descriptor, or all of its limits.
type Override struct {
	ID string `json:"id"` // follows from Digest and Limit, so a second override of the same replaces the first
	desc.Text
	Limit   string    `json:"limit,omitempty"` // empty for all
	Amount  *uint64   `json:"amount"`          // nil for no limit
	Rate    string    `json:"rate,omitempty"`  // Amount with its limit's period, as of when it was set
	Expires time.Time `json:"expires"`         // by this replica's clock

	// SharedWith lists the rules whose descriptors share a counter that the override raises, and so get the raise too.
	SharedWith []string `json:"shared_with,omitempty"`

	// Calls are matched by these alone, so Text may be cut or hidden.
	Digest limits.DescriptorID `json:"-"`
	Raises []limits.CounterID  `json:"-"`

	unmasked string // the descriptor as it is stored, if that shows a secret
	sequence uint64 // when it was set, in milliseconds, or else greater than that of any override that was then in force
}

// ID returns the ID of the override of a descriptor's limit.
func ID(digest limits.DescriptorID, limit string) string {
	id := limits.CounterID(digest).Derive(limit)
	return hex.EncodeToString(id[:8])
}

// Effect says what the override does: "no limit", or "amount 500 for burst".
func (o *Override) Effect() string {
	effect := "no limit"
	if o.Amount != nil {
		effect = fmt.Sprintf("amount %d", *o.Amount)
	}
	if o.Limit != "" {
		effect += " for " + desc.Printable(o.Limit)
	}
	return effect
}

// stored is the body of a note. The note's name and TTL give the rest. Redis holds it, so a field may be added but not
// changed. Only the first four are always there.
type stored struct {
	desc.Text
	Digest     limits.DescriptorID `json:"digest"`
	Limit      string              `json:"limit,omitempty"`
	Amount     *uint64             `json:"amount"`
	Sequence   uint64              `json:"sequence,omitempty"`
	Raises     []limits.CounterID  `json:"raises,omitempty"`
	SharedWith []string            `json:"shared_with,omitempty"`
	Rate       string              `json:"rate,omitempty"`
}

func (o *Override) note(ttl time.Duration) (board.Note, error) {
	body, err := json.Marshal(stored{o.Text, o.Digest, o.Limit, o.Amount, o.sequence, o.Raises, o.SharedWith, o.Rate})
	return board.Note{Name: ID(o.Digest, o.Limit), Body: body, TTL: ttl}, err
}

func fromNote(note board.Note, now time.Time) (Override, error) {
	var s stored
	err := json.Unmarshal(note.Body, &s)
	return Override{
		ID: note.Name, Text: s.Text, Limit: s.Limit, Amount: s.Amount, Rate: s.Rate, Expires: now.Add(note.TTL),
		SharedWith: s.SharedWith, Digest: s.Digest, Raises: s.Raises, sequence: s.Sequence,
	}, err
}

// mask is for an override that was stored with its secrets, as earlier releases do.
func (o *Override) mask(viewer desc.Viewer) {
	if masked := viewer.Again(o.Text); masked != o.Text {
		o.unmasked, o.Text = o.Descriptor, masked
	}
}

// instance tells an override from earlier and later ones with its ID.
func (o *Override) instance() string { return fmt.Sprint(o.ID, " ", o.sequence) }

func (o *Override) forEngine() engine.Override {
	e := engine.Override{
		Descriptor: o.Digest, Limit: o.Limit, Unlimited: o.Amount == nil, Until: o.Expires, Sequence: o.sequence, Raises: o.Raises,
	}
	if o.Amount != nil {
		e.Amount = *o.Amount
	}
	entries, err := limits.ParseEntries(cmp.Or(o.unmasked, o.Descriptor))
	if err == nil && o.OwnLimit == "" && limits.IdentifyDescriptor(o.Domain, entries) == o.Digest {
		e.Domain, e.Entries = o.Domain, entries
	}
	return e
}
