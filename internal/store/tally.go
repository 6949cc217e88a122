package store

// Role is what it means for a call that an operation's group lacks room.
type Role uint8

// The roles.
const (
	Enforced Role = iota // the call is refused
	Quota                // the call is refused, unless another quota has room
	Advisory             // nothing
)

// Group ties a call's operations together: they have room only if they all fit. With 0 an operation is a group by itself.
type Group uint16

// FullGroups is the groups of a call that lack room. The zero value has none.
type FullGroups map[Group]bool

// Add counts one operation.
func (f *FullGroups) Add(g Group, fits bool) {
	if fits || g == 0 {
		return
	}
	if *f == nil {
		*f = FullGroups{}
	}
	(*f)[g] = true
}

// HasRoom reports whether an operation's group has room, once all have been added.
func (f FullGroups) HasRoom(g Group, fits bool) bool { return fits && (f == nil || !f[g]) }

// Tally adds up what a call's limits have found, and is the one place that says whether the call passes. The zero Tally
// passes.
type Tally struct {
	Refused   bool // an enforced limit lacks room
	QuotaFull bool // a quota lacks room
	QuotaFits bool // a quota has room
}

// Add counts one limit, by whether its group has room.
func (t *Tally) Add(role Role, room bool) {
	switch role {
	case Enforced:
		t.Refused = t.Refused || !room
	case Quota:
		t.QuotaFull = t.QuotaFull || !room
		t.QuotaFits = t.QuotaFits || room
	case Advisory:
	}
}

// Passes reports whether the call passes.
func (t Tally) Passes() bool { return !t.Refused && (t.QuotaFits || !t.QuotaFull) }
