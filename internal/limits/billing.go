package limits

import (
	"cmp"
	"slices"
	"time"

	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/limits/table"
)

// customer is what a customer's rows and top-ups have made of a copy of a limit.
type customer struct {
	beforeRow *Limit // if a row gave the amount: what that was put into

	starts table.Starts
	moved  time.Time // see [table.Row.Moved]
	group  string
	added  uint64 // the part of the amount that is top-ups
}

var nobody customer

// own is never nil, and must not be changed.
func (l *Limit) own() *customer { return cmp.Or(l.customer, &nobody) }

// HasTables reports whether some rule looks values up in a table. d may be nil.
func (d *Domain) HasTables() bool { return d != nil && len(d.tablesOf) > 0 }

// Billed returns the limit with the billing day and the group of the customer whom it counts, where it has a use for those.
//
// The customer's row may be in any table that the domain has for a key that picks the counter, whichever rule matched. So all
// limits that share a counter agree on its windows. Of two rows, the later entry's wins.
func (d *Domain) Billed(l *Limit, entries []Entry, tables table.View) *Limit {
	monthly := l.Zone != nil && l.Unit.inMonths()
	if !d.HasTables() || !monthly && l.Retain == 0 {
		return l
	}
	found := *l.own()
	for e := range l.picking(entries) {
		for _, name := range d.tablesOf[e.Key] {
			t, _ := tables.Get(name)
			if l.Retain == 0 && !t.HasStarts() {
				continue
			}
			row, _ := t.Find(e.Value, tables.Now)
			if monthly && !row.Starts.IsZero() {
				found.starts, found.moved = row.Starts, row.Moved
			}
			if l.Retain > 0 && row.Group != "" && (found.group == "" || name == l.Rule.NearestTable()) {
				found.group = row.Group
			}
		}
	}
	if found == *l.own() {
		return l
	}
	billed := *l
	billed.customer = new(found)
	return &billed
}

// picking yields the entries whose values pick the limit's counter.
func (l *Limit) picking(entries []Entry) func(yield func(Entry) bool) {
	return func(yield func(Entry) bool) {
		if l.Listed() {
			slices.Values(entries)(yield)
			return
		}
		for _, c := range l.counted {
			if c.pattern == "" && !yield(entries[c.entry]) {
				return
			}
		}
	}
}

// Move says where the window that was running when a row's starts was set or moved now ends: at the next turnover. It is zero
// once that no longer matters.
func (l *Limit) Move(now time.Time) algo.Move {
	moved := l.own().moved
	if moved.IsZero() || now.Sub(moved)/3 > l.Period() {
		return algo.Move{}
	}
	turnovers := l.Boundaries(moved)
	return algo.Move{After: float64(moved.UnixMicro()), Before: turnovers[2], To: turnovers[1]}
}

// ToppedUp returns a copy of the limit with a greater amount. A block stays one, and so does no limit.
func (l *Limit) ToppedUp(added uint64) *Limit {
	if added == 0 || l.Uncapped || l.Blocked() {
		return l
	}
	changed := l.WithAmount(l.Amount + min(added, MaxAmount))
	changed.customer = new(*l.own())
	changed.customer.added = changed.Amount - l.Amount
	return changed
}

// Added is the part of the amount that is top-ups.
func (l *Limit) Added() uint64 { return l.own().added }

// Group is that of the customer's row, if the limit retains its count.
func (l *Limit) Group() string { return l.own().group }

// Billing returns what the store needs to know of all this, which for most limits is nothing.
func (l *Limit) Billing(now time.Time) *algo.Billing {
	if l.Retain == 0 && l.customer == nil {
		return nil
	}
	b := algo.Billing{Move: l.Move(now), Contract: algo.Contract{Amount: float64(l.Amount), Group: l.Group()}}
	if l.Retain == 0 && b.Move == (algo.Move{}) {
		return nil
	}
	if l.Uncapped {
		b.Contract.Amount = algo.NoLimit
	}
	return new(b)
}
