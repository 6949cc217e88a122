package limits

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// The bounds of the model. Within them every count and every instant is a whole number that a float64, and so Lua,
// holds exactly.
const (
	MaxAmount = 1_000_000_000_000 // of an amount or a burst
	MaxPeriod = 100 * 365 * day   // of a period, a cooldown or a max_wait

	MaxDescriptors   = 512 // in a call
	MaxLimitsPerRule = 12  // with MaxDescriptors, keeps a call's keys below the 8,000 that Lua can unpack

	maxCost = 1e15 // costs and usage saturate here
)

// Rate is an amount in a period.
type Rate struct {
	Amount     uint64
	Unit       Unit
	Multiplier uint32 // the period is this many units; 0 means 1
}

// Period is the length of the period where no calendar applies, at most [MaxPeriod].
func (r Rate) Period() time.Duration {
	unit, count := r.Unit.Length(), int64(max(r.Multiplier, 1))
	if unit > MaxPeriod/time.Duration(count) {
		return MaxPeriod
	}
	return unit * time.Duration(count)
}

// String gives "100 per minute" or "5 per 15 minutes".
func (r Rate) String() string {
	if r.Multiplier > 1 {
		return fmt.Sprintf("%d per %d %ss", r.Amount, r.Multiplier, r.Unit)
	}
	return fmt.Sprintf("%d per %s", r.Amount, r.Unit)
}

// Source is where a rule or a limit was written.
type Source struct {
	File string
	Line int // 0 if not from a file
}

func (s Source) String() string {
	if s.Line == 0 {
		return s.File
	}
	return fmt.Sprintf("%s:%d", s.File, s.Line)
}

// Limit is one budget of a [Rule].
type Limit struct {
	Name string
	Rate
	Unlimited bool // no budget at all: only Name and Replaces apply

	Algorithm Algorithm // if not set, NewRuleSet takes it from the rule's settings
	Charge    Charge    // likewise
	Burst     uint64    // 0 means Amount
	MaxWait   time.Duration
	Cooldown  time.Duration
	Zone      *time.Location // nil for windows aligned to the epoch
	Cost      uint64         // multiplies a call's cost; 0 skips the limit, so the usual value is 1
	CountBy   []string       // keys of the entries that pick the counter; nil means all, and empty none
	Shadow    bool
	Quota     bool
	Replaces  []string // names of limits that do not apply to a call that this one applies to
	Source    Source

	// Set by NewRuleSet.
	Rule  *Rule // nil for a descriptor's own limit
	Index int   // position in [RuleSet.Limits]; -1 for a descriptor's own limit

	identity string    // the part of its counters' identity that no call changes
	counted  []counted // the entries that pick the counter
}

// Label names the limit to people: its name, else its rule's path.
func (l *Limit) Label() string {
	switch {
	case l.Name != "":
		return l.Name
	case l.Rule != nil:
		return l.Rule.Path
	default:
		return "override"
	}
}

// CountsBy reports whether entries with this key take part in picking the limit's counter.
func (l *Limit) CountsBy(key string) bool { return l.CountBy == nil || slices.Contains(l.CountBy, key) }

// Capacity is the greatest cost that can ever fit.
func (l *Limit) Capacity() uint64 {
	if l.Amount == 0 {
		return 0
	}
	return l.Algorithm.arithmetic().capacity(l)
}

// resolve fills in the algorithm and the charge.
func (l *Limit) resolve(s Settings) {
	named := cmp.Or(l.Algorithm, s.Algorithm)
	l.Algorithm = cmp.Or(named, DefaultAlgorithm)
	l.Charge = cmp.Or(l.Charge, s.Charge)
	switch {
	case l.Algorithm.Traits().NoDebt:
		l.Charge = ChargeAllowed
	case l.Charge == "" && named == 0:
		l.Charge = ChargeAlways
	case l.Charge == "":
		l.Charge = ChargeReported
	}
}

// ownMaxWait stands in for the max_wait that a descriptor's own limit has no way to give.
const ownMaxWait = time.Second

// ownLimit is the limit that a descriptor brings with it.
func ownLimit(d *Descriptor, s Settings) *Limit {
	l := &Limit{Rate: d.Limit, MaxWait: ownMaxWait, Cost: 1, Index: -1}
	l.resolve(s)
	l.setAmount(d.Limit.Amount)
	for i := range d.Entries {
		l.counted = append(l.counted, counted{entry: i})
	}
	return l
}

// setAmount is for amounts that no rule file has vetted. The burst keeps its proportion, and an amount too large for
// the algorithm is counted by a sliding counter rather than not at all.
func (l *Limit) setAmount(amount uint64) {
	amount = min(amount, MaxAmount)
	if l.Burst > 0 && l.Amount > 0 {
		l.Burst = uint64(min(max(float64(l.Burst)*float64(amount)/float64(l.Amount), 1), MaxAmount))
	}
	l.Amount = amount
	if amount > l.Algorithm.Traits().MaxAmount {
		l.Algorithm = SlidingCounter
	}
	l.identify()
}
