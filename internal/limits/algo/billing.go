package algo

import (
	"encoding/binary"
	"slices"
	"strings"
)

// Billing is what a fixed window needs only if its count is retained, or its client has a billing day of its own.
type Billing struct {
	Move     Move
	Contract Contract // is stored with the running window's count, under [Terms.Retain]
}

// Move gives a running window another end: one that would end between After and Before ends at To. The zero Move moves none.
type Move struct{ After, Before, To float64 }

// End returns where a window ends that was to end at an instant.
func (m Move) End(at float64) float64 {
	if m.After < at && at < m.Before {
		return m.To
	}
	return at
}

// Moved is [Move.End] under these terms.
func (t *Terms) Moved(end float64) float64 {
	if t.Billing == nil {
		return end
	}
	return t.Billing.Move.End(end)
}

// Contract is what a client is held to.
type Contract struct {
	Amount float64 // or [NoLimit]
	Group  string  // has no NUL
}

// NoLimit is the amount of a client who is counted and never refused.
const NoLimit = -1

// A fixed window's marks are the retained window's end and count, or zeros. If there are more, the second says how many of the
// rest are the retained window's *note*, and those after them are the running window's. A note is the window's start and the
// contract's amount, and then its group, six bytes in each number.
const groupBytes = 6

// AppendGroup appends the part of a note that holds the group.
func (c Contract) AppendGroup(marks []Mark) []Mark {
	number := func(at int) float64 {
		var b [8]byte
		copy(b[:groupBytes], c.Group[min(at, len(c.Group)):])
		return float64(binary.LittleEndian.Uint64(b[:]))
	}
	for at := 0; at < len(c.Group); at += 2 * groupBytes {
		marks = append(marks, Mark{number(at), number(at + groupBytes)})
	}
	return marks
}

// Note is what was stored with a window's count: its start, and the contract at its last call.
type Note struct {
	Start float64
	Contract
}

// Notes returns those of the retained and the running window, each nil if it has none.
func (s *State) Notes() (retained, running *Note) {
	read := func(marks []Mark) *Note {
		if len(marks) == 0 {
			return nil
		}
		var group []byte
		for _, m := range marks[1:] {
			for _, number := range [...]float64{m.At, m.Total} {
				group = binary.LittleEndian.AppendUint64(group, uint64(number))[:len(group)+groupBytes]
			}
		}
		return &Note{marks[0].At, Contract{marks[0].Total, strings.TrimRight(string(group), "\x00")}}
	}
	w := s.windows()
	return read(w.retainedNote), read(w.runningNote)
}

// windows is a fixed window's marks, taken apart.
type windows struct {
	retained                  Mark
	retainedNote, runningNote []Mark
}

func (s *State) windows() (w windows) {
	if len(s.Marks) > 0 {
		w.retained = s.Marks[0]
	}
	if len(s.Marks) > 1 {
		notes := s.Marks[2:]
		split := int(max(min(s.Marks[1].At, float64(len(notes))), 0))
		w.retainedNote, w.runningNote = notes[:split], notes[split:]
	}
	return w
}

func (w windows) marks() []Mark {
	switch {
	case len(w.retainedNote)+len(w.runningNote) > 0:
		return slices.Concat([]Mark{w.retained, {At: float64(len(w.retainedNote))}}, w.retainedNote, w.runningNote)
	case w.retained != Mark{}:
		return []Mark{w.retained}
	default:
		return nil
	}
}

// Noted returns the marks with the terms' contract as the running window's, and whether that changes them. A window that has no
// usage has no note.
func (s *State) Noted(t *Terms, now float64) (marks []Mark, changed bool) {
	if t.Billing == nil || t.Retain == 0 || s.Used == 0 {
		return s.Marks, false
	}
	w := s.windows()
	start := max(t.windowStart(now), w.retained.At) // The window before may have ended off the calendar.
	if len(w.runningNote) > 0 {
		start = w.runningNote[0].At
	}
	var scratch [4]Mark
	note := t.Billing.Contract.AppendGroup(append(scratch[:0], Mark{start, t.Billing.Contract.Amount}))
	if slices.Equal(note, w.runningNote) {
		return s.Marks, false
	}
	w.runningNote = note
	return w.marks(), true
}

// windowStart returns the start of the fixed window that holds an instant, as near as the boundaries tell.
func (t *Terms) windowStart(at float64) float64 {
	switch b := &t.Boundaries; {
	case b[1] == 0:
		return windowStart(at, t.Period)
	case at < b[1]:
		return b[0]
	default:
		return b[1]
	}
}
