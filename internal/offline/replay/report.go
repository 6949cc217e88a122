package replay

import "time"

// Report is what a replay found. Its texts hold users' bytes: escape them for a terminal.
type Report struct {
	Calls   int64     `json:"calls"`
	Refused int64     `json:"refused"`
	From    time.Time `json:"from,omitzero"`
	To      time.Time `json:"to,omitzero"`
	Lines   Lines     `json:"lines"`

	Limits     []Limit   `json:"limits"`      // those that a call met, most refusals first
	IdleLimits int       `json:"idle_limits"` // how many no call met
	Baseline   *Baseline `json:"baseline,omitempty"`
	Notes      []string  `json:"notes"` // on what was left out, or may not be as the user meant
}

// Lines counts the logs' lines, and by cause those that were not replayed. Blank lines are in no count.
type Lines struct {
	Read          int64 `json:"read"`
	NotJSON       int64 `json:"not_json"` // or not in the text format
	NoTime        int64 `json:"no_time"`
	OtherProtocol int64 `json:"other_protocol"` // TCP connections or, if those are replayed, HTTP requests
	NoDescriptors int64 `json:"no_descriptors"` // for which Envoy makes no call
	Late          int64 `json:"late"`           // too far out of order
}

// Limit is what one limit did. A client is whoever has a counter of that limit.
type Limit struct {
	Domain    string `json:"domain,omitempty"`
	Name      string `json:"name"` // its own, else its rule's path
	Source    string `json:"source,omitempty"`
	Rate      string `json:"rate,omitempty"`
	Algorithm string `json:"algorithm,omitempty"`
	Shadow    bool   `json:"shadow_mode,omitempty"` // its refusals are those that it would make, and are not in Report.Refused

	Calls   int64 `json:"calls"`
	Refused int64 `json:"refused"`
	Held    int64 `json:"held,omitempty"` // calls that a leaky bucket delayed

	Clients        Count    `json:"clients"`
	RefusedClients Count    `json:"refused_clients"`
	MostRefused    []Client `json:"most_refused"`
	When           *When    `json:"when,omitempty"` // nil if it refused nothing
	PeakUse        PeakUse  `json:"peak_use"`
}

// Count is a number of clients.
type Count struct {
	Count int `json:"count"`
	// Estimated says that there were too many to remember, and that the count is from a sample. So are percentiles over
	// those clients, and a listed client may have had refusals before the ones shown.
	Estimated bool `json:"estimated,omitempty"`
}

// Client is one client's refusals by one limit.
type Client struct {
	Client  string    `json:"client"`
	Refused int64     `json:"refused"`
	First   time.Time `json:"first"`
	Last    time.Time `json:"last"`
}

// When is a limit's refusals over time.
type When struct {
	First       time.Time `json:"first"`
	Last        time.Time `json:"last"`
	StepSeconds int64     `json:"step_seconds"`
	Steps       []Step    `json:"steps"` // those with a refusal, in order
}

// Step is the refusals in one stretch of time.
type Step struct {
	Start   time.Time `json:"start"`
	Refused int64     `json:"refused"`
}

// PeakUse sums up, over a limit's clients, the most that each asked for in one period, whether or not it was refused.
type PeakUse struct {
	Median   uint64 `json:"median"`
	P99      uint64 `json:"p99"`
	Greatest uint64 `json:"greatest"`
}

// Baseline is how the refusals differ from those under earlier rules.
type Baseline struct {
	Refused              int64 `json:"refused"`
	CallsNewlyRefused    int64 `json:"calls_newly_refused"`
	CallsNoLongerRefused int64 `json:"calls_no_longer_refused"`

	NewlyRefused    Group `json:"newly_refused"`
	RefusedMore     Group `json:"refused_more"`
	RefusedLess     Group `json:"refused_less"`
	NoLongerRefused Group `json:"no_longer_refused"`
}

// Group is the clients whose refusals changed in one way.
type Group struct {
	Clients Count    `json:"clients"`
	Most    []Change `json:"most"` // the greatest changes first
}

// Change is one client's refusals under both sets of rules.
type Change struct {
	Domain  string `json:"domain"`
	Client  string `json:"client"`
	Before  int64  `json:"refused_before"`
	Refused int64  `json:"refused"`
}
