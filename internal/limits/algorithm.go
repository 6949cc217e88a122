package limits

// Algorithm is a way of counting. Zero is none.
type Algorithm uint8

// The algorithms.
const (
	TokenBucket Algorithm = iota + 1
	SlidingCounter
	SlidingLog
	FixedWindow
	LeakyBucket

	DefaultAlgorithm = FixedWindow
)

// Algorithms lists the algorithms.
var Algorithms = []Algorithm{TokenBucket, SlidingCounter, SlidingLog, FixedWindow, LeakyBucket}

// Traits are all that the rest of the program needs to know of an algorithm.
type Traits struct {
	Name      string
	MaxAmount uint64
	Burst     bool // takes a burst
	Calendar  bool // takes a time zone
	Holds     bool // delays replies, and needs a max_wait
	NoDebt    bool // is only ever charged for calls that pass
	DeepDebt  bool // its debt does not stop at one budget
	Logs      bool // stores an entry for each unit spent
}

var algorithms = [...]struct {
	Traits
	arithmetic
}{
	TokenBucket:    {Traits{Name: "token_bucket", MaxAmount: MaxAmount, Burst: true}, tokenBucket{}},
	SlidingCounter: {Traits{Name: "sliding_counter", MaxAmount: MaxAmount}, slidingCounter{}},
	SlidingLog:     {Traits{Name: "sliding_log", MaxAmount: 10_000, NoDebt: true, Logs: true}, slidingLog{}},
	FixedWindow:    {Traits{Name: "fixed_window", MaxAmount: MaxAmount, Calendar: true, DeepDebt: true}, fixedWindow{}},
	LeakyBucket:    {Traits{Name: "leaky_bucket", MaxAmount: MaxAmount, Holds: true, NoDebt: true}, leakyBucket{}},
}

func (a Algorithm) String() string { return algorithms[a].Name }

// Traits describes the algorithm.
func (a Algorithm) Traits() Traits { return algorithms[a].Traits }

func (a Algorithm) arithmetic() arithmetic { return algorithms[a].arithmetic }

// arithmetic is an algorithm as pure functions of a counter's state, the terms and the time.
//
// The first four are repeated in the Lua file of the same name, and must give the same bits there. So they do the same
// operations in the same order, and wrap each product in float64(), which forbids Go to fuse it with an addition.
type arithmetic interface {
	// advance brings a state, which may be zero, up to now. It goes first. A clock that has stepped back leaves the
	// state where it was.
	advance(s *State, t *Terms, now float64)
	// fits reports whether there is room for t.Need.
	fits(s *State, t *Terms, now float64) bool
	// spend takes t.Cost.
	spend(s *State, t *Terms, now float64)
	// refund gives t.Cost back. With a t.Mark it does so only to the window that the mark names.
	refund(s *State, t *Terms)

	// capacity is the greatest cost that can ever fit.
	capacity(l *Limit) uint64
	// left is the balance in whole units, which is negative in debt.
	left(s *State, t *Terms, now float64) float64
	// fitsAt is when t.Need will fit, given that it does not now and is within t.Capacity. It may be infinite.
	fitsAt(s *State, t *Terms) float64
	// resetAt is when the budget is whole again.
	resetAt(s *State, t *Terms) float64
}

// State is what a counter stores: what was used, not what is left, so that it outlives a change of amount. Each
// algorithm says what the first three fields mean to it. The zero State is an unused counter.
type State struct {
	At, Used, Extra float64
	Until           float64   // the end of a cooldown
	Log             []float64 // of a sliding log
}

// windowStart aligns now to the epoch.
func windowStart(now, period float64) float64 { return now - float64(int64(now)%int64(period)) }
