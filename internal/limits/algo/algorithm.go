// Package algo is the arithmetic of the algorithms, as pure functions of a counter's [State], the [Terms] of a
// call and the time.
//
// Every number is a float64 that holds a whole number below 2^53, because the Lua in Redis repeats this arithmetic and
// has nothing else. Times are microseconds since the Unix epoch. The package knows no rule, store or clock.
package algo

import "slices"

const (
	// MaxAmount bounds an amount or a burst.
	MaxAmount = 1_000_000_000_000
	// MaxCost bounds a cost. It is more than any budget and its debt, so a larger cost would get the same answer.
	MaxCost = 4 * MaxAmount
	// MaxTotal bounds a sum of costs.
	MaxTotal = 1e15
	// MaxReservations bounds the reservations that are open on one counter.
	MaxReservations = 50_000
)

// Algorithm is a way of counting. Zero is none.
type Algorithm uint8

// The algorithms.
const (
	TokenBucket Algorithm = iota + 1
	SlidingCounter
	SlidingLog
	FixedWindow
	LeakyBucket
	Concurrency

	Default = FixedWindow
)

var (
	// Rates lists the algorithms that count an amount in a period. Only these can be a default.
	Rates = []Algorithm{TokenBucket, SlidingCounter, SlidingLog, FixedWindow, LeakyBucket}
	// All lists the algorithms.
	All = append(slices.Clone(Rates), Concurrency)
)

// Traits are all that the rest of the program needs to know of an algorithm.
type Traits struct {
	Name      string
	MaxAmount uint64
	Burst     bool // takes a burst
	Calendar  bool // has fixed windows, and so takes a time zone and can retain a count
	Slides    bool // counts the period that ends now
	Refills   bool // returns tokens in the order in which they were taken
	Holds     bool // delays replies, and needs a max_wait
	NoDebt    bool // is never charged for a call that is refused
	DeepDebt  bool // its debt does not stop at one budget
	Logs      bool // stores an entry for each unit spent
	Places    bool // its usage is the counter's open reservations, so it has no period and nothing is spent
}

var algorithms = [...]struct {
	Traits
	Arithmetic
}{
	TokenBucket:    {Traits{Name: "token_bucket", MaxAmount: MaxAmount, Burst: true, Refills: true}, tokenBucket{}},
	SlidingCounter: {Traits{Name: "sliding_counter", MaxAmount: MaxAmount, Slides: true}, slidingCounter{}},
	SlidingLog:     {Traits{Name: "sliding_log", MaxAmount: 10_000, Slides: true, NoDebt: true, Logs: true}, slidingLog{}},
	FixedWindow:    {Traits{Name: "fixed_window", MaxAmount: MaxAmount, Calendar: true, DeepDebt: true}, fixedWindow{}},
	LeakyBucket:    {Traits{Name: "leaky_bucket", MaxAmount: MaxAmount, Refills: true, Holds: true, NoDebt: true}, leakyBucket{}},
	Concurrency:    {Traits{Name: "concurrency", MaxAmount: MaxReservations, NoDebt: true, Places: true}, concurrency{}},
}

func (a Algorithm) String() string { return algorithms[a].Name }

// Traits describes the algorithm.
func (a Algorithm) Traits() Traits { return algorithms[a].Traits }

// Arithmetic returns the algorithm's functions.
func (a Algorithm) Arithmetic() Arithmetic { return algorithms[a].Arithmetic }

// Arithmetic is one algorithm. Its functions read the terms, and change nothing but the state that they are given.
//
// The scripts in Redis repeat those that change a state, and must give the same bits there. So they do the same
// operations in the same order, and wrap each product in float64(), which forbids Go to fuse it with an addition.
type Arithmetic interface {
	// Advance brings a state, which may be zero, up to now. It goes first. A clock that has stepped back leaves the
	// state where it was.
	Advance(s *State, t *Terms, now float64)
	// Fits reports whether there is room for t.Need.
	Fits(s *State, t *Terms, now float64) bool
	// Spend records a cost, as far as the algorithm's debt goes. It returns an instant that names the window which the
	// cost went to.
	Spend(s *State, t *Terms, cost, now float64) (window float64)
	// Backdate records a cost that was spent at an earlier instant, as far as it still counts. It never records more than
	// Spend would have left by now. It returns the part that the algorithm's debt had no room for.
	Backdate(s *State, t *Terms, cost, at, now float64) (unrecorded float64)
	// GiveBack takes a cost off the record. window is what Spend returned, or 0 for the latest spending. A window that
	// has passed gets nothing back, though a count that is retained of it goes down.
	GiveBack(s *State, t *Terms, cost, window float64)
	// ExpiresAt is when the state can be forgotten, a cooldown aside.
	ExpiresAt(s *State, t *Terms) float64

	// Left is the balance in whole units, which is negative in debt.
	Left(s *State, t *Terms, now float64) float64
	// FitsAt is when t.Need will fit, given that it does not now and is within t.Capacity. It may be infinite.
	FitsAt(s *State, t *Terms) float64
	// ResetAt is when the budget is whole again.
	ResetAt(s *State, t *Terms) float64
}

// Terms are a limit's numbers, and what one call asks of it.
type Terms struct {
	Algorithm  Algorithm
	Amount     float64    // in each period; above 0, unless the algorithm has DeepDebt
	Period     float64    // where no calendar applies
	Capacity   float64    // the greatest cost that can ever fit
	MaxHold    float64    // the longest that a leaky bucket may delay this call
	Retain     float64    // how long a fixed window's count outlasts the window
	Boundaries [3]float64 // where the nearby calendar windows start, or zeros
	Billing    *Billing   // nil for most

	Cost float64
	// Need is the balance that the call must find: its cost, or 1 if that is 0, plus the costs of its earlier
	// descriptors on the same counter.
	Need float64
}

// ahead is what the call's earlier descriptors take from the same counter.
func (t *Terms) ahead() float64 { return max(t.Need-max(t.Cost, 1), 0) }

// State is a counter's usage. It records what was used and not what is left, so it outlives a change of amount. Each
// algorithm's comment says what At, Used and Extra mean to it. The zero State is an unused counter.
//
// A copy may share Marks with the original, as long as only one of the two is spent from and kept: functions append to
// the slice, and never overwrite an element.
type State struct {
	At, Used, Extra float64
	Marks           []Mark // oldest first
}

// Mark says when some of a counter's usage was spent.
type Mark struct {
	At    float64
	Total float64 // a running count, up to and including that usage
}

// Horizon is how far ahead of the clock a state's At may be. Up to there a clock that has stepped back is waited for, which
// holds nobody out for more than a period. A state beyond it is forgotten, which creates at most one budget.
func (t *Terms) Horizon() float64 {
	if t.Algorithm == FixedWindow { // Its At is the end of a window.
		return 2 * t.Period
	}
	return t.Period
}

// windowStart aligns now to the epoch.
func windowStart(now, period float64) float64 { return now - float64(int64(now)%int64(period)) }
