package limits

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"envoy-rls/internal/limits/algo"
)

// The bounds of the model. Within them every count and every instant is a whole number that a float64, and so Lua,
// holds exactly.
const (
	MaxAmount = algo.MaxAmount  // of an amount or a burst
	MaxPeriod = 100 * 365 * day // of a period, a cooldown, a lease or a max_wait

	MaxDescriptors   = 512 // in a call
	MaxLimitsPerRule = 12  // with MaxDescriptors, bounds the keys of one script
	MaxCooldowns     = 16  // in a list
)

// The bounds of [Limit.NotifyAt]. A share above 1 is reached by a limit that charges refused calls, or refuses none.
const MaxShare, MaxShares = 10, 8

// Rate is an amount in a period or, with no unit, at one time.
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

// String gives "100 per minute", "5 per 15 minutes" or "5 in flight".
func (r Rate) String() string {
	if r.Unit == 0 {
		return fmt.Sprintf("%d in flight", r.Amount)
	}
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

// Limit is one budget of a [Rule]: so much in a period, counted by some algorithm. It keeps a counter for each client,
// where the descriptor's entries, or those named in CountBy, say who the client is. A limit never changes once it is in a
// [RuleSet]; [Limit.WithAmount] makes a copy.
type Limit struct {
	Name string
	Rate
	Unlimited bool // no budget at all: only Name and Replaces apply
	Uncapped  bool // a table's row has it count and never refuse; Amount is then [MaxAmount]
	Shadow    bool
	Quota     bool

	overridden bool // a copy with an operator's amount
	purpose    purpose
	moved      bool // it has a [Limit.FormerCounter]

	Algorithm  algo.Algorithm // if not set, NewRuleSet takes it from the rule's settings
	Charge     Charge         // likewise
	Burst      uint64         // 0 means Amount
	MaxWait    time.Duration
	Cooldown   time.Duration  // for a first offence
	Escalation *Escalation    // nil if every offence has the same cooldown
	Lease      time.Duration  // how long a reservation stays open; if not set, NewRuleSet makes it DefaultLease
	Zone       *time.Location // nil for windows aligned to the epoch
	Cost       uint64         // multiplies a call's cost; 0 skips the limit, so the usual value is 1
	CountBy    []string       // keys of the entries that pick the counter; nil means all, and empty none
	Replaces   []string       // names of limits that do not apply to a call that this one applies to
	Source     Source

	Retain   time.Duration // how long a fixed window's count outlasts the window
	NotifyAt []float64     // shares of the capacity, rising, at which usage is announced

	// Set by NewRuleSet.
	Rule  *Rule // nil for a descriptor limit
	Index int   // position in [RuleSet.Limits]; -1 for a descriptor limit

	identity string    // the part of its counters' identity that no call changes
	counted  []counted // the entries that pick the counter
	peers    *[]*Limit // if it may share counters with other rules' limits: those, and itself

	customer *customer // nil unless it is a copy for one
}

// Escalation is what follows the first in a list of cooldowns.
type Escalation struct {
	Later       []time.Duration // for the second offence and on; the last repeats
	ForgetAfter time.Duration   // from the end of a cooldown, until offences count from the first again
}

// DefaultForgetAfter is the usual [Escalation.ForgetAfter].
const DefaultForgetAfter = 24 * time.Hour

// ForgetAfter is that of the limit's escalation, or 0.
func (l *Limit) ForgetAfter() time.Duration {
	if l.Escalation == nil {
		return 0
	}
	return l.Escalation.ForgetAfter
}

// Cooldowns shows the limit's cooldown or its list of them, or nothing.
func (l *Limit) Cooldowns() string {
	switch {
	case l.Escalation != nil:
		return fmt.Sprint(append([]time.Duration{l.Cooldown}, l.Escalation.Later...))
	case l.Cooldown > 0:
		return l.Cooldown.String()
	default:
		return ""
	}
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

// Enforced reports whether the limit can refuse a call.
func (l *Limit) Enforced() bool { return !l.Shadow && !l.Uncapped }

// CountsBy reports whether entries with this key take part in picking the limit's counter.
func (l *Limit) CountsBy(key string) bool { return l.CountBy == nil || slices.Contains(l.CountBy, key) }

// Capacity is the greatest cost that can ever fit.
func (l *Limit) Capacity() uint64 {
	switch traits := l.Algorithm.Traits(); {
	case l.Amount == 0:
		return 0
	case traits.Burst:
		return cmp.Or(l.Burst, l.Amount)
	case traits.Holds:
		queued := math.Floor(float64(l.MaxWait)*float64(l.Amount)/float64(l.Period())) + 1
		return max(l.Amount, uint64(min(queued, MaxAmount)))
	default:
		return l.Amount
	}
}

// resolve fills in the algorithm, the charge and the lease.
func (l *Limit) resolve(s Settings) {
	named := cmp.Or(l.Algorithm, s.Algorithm)
	l.Algorithm = cmp.Or(named, algo.Default)
	l.Charge, l.Lease = cmp.Or(l.Charge, s.Charge), cmp.Or(l.Lease, DefaultLease)
	switch {
	case l.Algorithm.Traits().NoDebt:
		l.Charge = ChargeAllowed
	case l.Charge == "" && named == 0:
		l.Charge = ChargeAlways
	case l.Charge == "":
		l.Charge = ChargeMixed
	}
}

// descriptorMaxWait stands in for the max_wait that a descriptor limit has no way to give.
const descriptorMaxWait = time.Second

// DescriptorLimit returns the limit that a descriptor brings with it from Envoy.
func (d *Domain) DescriptorLimit(descriptor *Descriptor) *Limit {
	l := Limit{Rate: descriptor.Limit, MaxWait: descriptorMaxWait, Cost: 1, Index: -1}
	l.resolve(d.Settings)
	l.identity = l.identityAs("")
	for i := range descriptor.Entries {
		l.counted = append(l.counted, counted{entry: i})
	}
	return l.WithAmount(l.Amount)
}

// WithAmount returns a copy of the limit with an amount that no rule file has vetted. The burst keeps its proportion,
// and an amount too large for the algorithm is counted by a sliding counter rather than not at all. Places
// stop at the most that there can be.
func (l *Limit) WithAmount(amount uint64) *Limit {
	changed := *l
	changed.Amount = min(amount, MaxAmount)
	if l.Burst > 0 && l.Amount > 0 {
		changed.Burst = uint64(min(max(float64(l.Burst)*float64(changed.Amount)/float64(l.Amount), 1), MaxAmount))
	}
	if traits := l.Algorithm.Traits(); traits.Places {
		changed.Amount = min(amount, traits.MaxAmount)
	} else if changed.Amount > traits.MaxAmount {
		changed.Algorithm = algo.SlidingCounter
		changed.identifyAfterSwitch(l)
	}
	return &changed
}
