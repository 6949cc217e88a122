package engine

import (
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

// Verdict is the answer to a call: whether it passes, and what each descriptor and each limit had to say. Front ends
// encode it and observers count it, and neither decides anything more.
type Verdict struct {
	Code     Code
	Rules    *limits.RuleSet // that decided
	Domain   *limits.Domain  // nil if the rules have none of that name
	Statuses []Status        // one for each descriptor
	Outcomes []Outcome       // one for each limit that applied, in the order of the descriptors

	Reason     Reason
	Cause      *Outcome      // the limit that Reason is about, if there is a reason
	RetryAfter time.Duration // of a refusal: whole seconds until the same call passes, or 0 if no wait would help
	Hold       time.Duration // how long to delay the reply
	Shadowed   bool          // the call would have been refused but for Options.Shadow
	Report     bool          // the call only refunds or settles, and so stands for no request

	// Bucket says that there was no call: Envoy's quota filter has decided Count requests alike within a Span, and reported them.
	Bucket bool
	Count  uint64
	Span   time.Duration

	memory *memory
}

// Requests is how many requests the verdict stands for.
func (v *Verdict) Requests() uint64 {
	if v.Bucket {
		return v.Count
	}
	return 1
}

// Code says what is to become of a call's request.
type Code uint8

// The codes.
const (
	Allowed Code = iota
	Refused
	Unavailable // the failure mode leaves the decision to Envoy
)

func (c Code) String() string { return [...]string{"allowed", "refused", "unavailable"}[c] }

// Reason says why an answer is worth a line in an access log. Most have none.
type Reason string

// The reasons.
const (
	OverLimit      Reason = "over_limit"
	Cooldown       Reason = "cooldown"
	ShadowRefusal  Reason = "shadow"
	BackendFailure Reason = "backend_failure"
	TooManyHeld    Reason = "too_many_held"
)

// Status is the answer for one descriptor.
type Status struct {
	Match    Match
	Rule     *limits.Rule // at which the descriptor ended, if any
	Outcomes []Outcome    // its part of Verdict.Outcomes
	Unread   bool         // it needs a table that has not been read, and Rule only stands in for the right one

	// Shown is the limit to report: the refusing one with the longest wait, else the one with least left. A shadow limit
	// is shown only if there is no other. It is nil if no limit applied, or none could be counted.
	Shown   *Outcome
	Refused bool // a limit of its own lacks room, which under quota_mode need not refuse the call
}

// Match is how the rules took a descriptor.
type Match uint8

// The ways to match.
const (
	Unmatched Match = iota // no rule with a limit ends where the descriptor does
	Limited
	Unlimited
	Exempt
	Skipped // its limits cost nothing or were replaced, or another descriptor is exempt
)

func (m Match) String() string {
	return [...]string{"unmatched", "limited", "unlimited", "exempt", "skipped"}[m]
}

// Outcome is what one limit made of one descriptor. Metrics, statistics, top and the status page all count its Effect,
// so they agree.
type Outcome struct {
	Effect Effect
	Reason Reason // why it lacks room, if it does

	Limit      *limits.Limit // with any override applied
	Descriptor int           // position in the call
	Counter    limits.CounterID
	Role       store.Role
	Group      store.Group
	Cost       float64
	Capacity   float64            // of the counter that answered, which under FailLocal is this replica's share
	Failure    limits.FailureMode // the mode that answered in the store's place, if one did
	Reserves   bool               // the descriptor asked for a reservation; Reserved says whether it got one

	store.Result
}

// Effect is the part that a limit had in a verdict.
type Effect uint8

// The effects.
const (
	NoEffect      Effect = iota // it had room in a call that did not pass, failed open, or another outcome stands for it
	Admitted                    // it counted a call that passed
	Denied                      // it lacked room, and the call was refused
	WouldDeny                   // it lacked room, and only a shadow mode kept that from counting
	RefundTaken                 // the descriptor was a refund, which is no request
	RefundIgnored               // likewise, but its limit does not charge every call
	Settled                     // likewise a settle
)

// OfRequest reports whether the effect is that of a request, and not of a report after its response.
func (e Effect) OfRequest() bool { return e < RefundTaken }

// Settings returns the settings of the file that an outcome's limit is from.
func (v *Verdict) Settings(o *Outcome) *limits.Settings { return settingsOf(v.Domain, o.Limit) }

// FailureMode returns the mode that decided the call, else any that took part in it, else none.
func (v *Verdict) FailureMode() limits.FailureMode {
	if v.Cause != nil && v.Cause.Failure != "" {
		return v.Cause.Failure
	}
	for i := range v.Outcomes {
		if mode := v.Outcomes[i].Failure; mode != "" {
			return mode
		}
	}
	return ""
}

// Tightest returns the status that Envoy makes its X-RateLimit headers from: the first of those that show least left.
// It is nil if none shows a limit.
func (v *Verdict) Tightest() (least *Status) {
	for i := range v.Statuses {
		if s := &v.Statuses[i]; s.Shown != nil && (least == nil || s.Shown.Remaining() < least.Shown.Remaining()) {
			least = s
		}
	}
	return least
}

// Counted reports whether a counter stands behind the outcome's numbers.
func (o *Outcome) Counted() bool { return o.Failure == "" || o.Failure == limits.FailLocal }

// Remaining is the balance to show to a client.
func (o *Outcome) Remaining() uint64 {
	if !o.Fits || o.Left < 0 {
		return 0
	}
	return uint64(o.Left)
}

// ResetIn is the time to show to a client, in whole seconds: until the budget is whole or, if the limit lacked room,
// until it has room.
func (o *Outcome) ResetIn() time.Duration {
	if !o.Fits && o.Wait != store.Never {
		return wholeSeconds(o.Wait)
	}
	return wholeSeconds(o.Reset)
}

// refuses reports whether the outcome makes its descriptor's status a refusal.
func (o *Outcome) refuses() bool { return !o.Fits && !o.Limit.Shadow }

func wholeSeconds(d time.Duration) time.Duration { return (d + time.Second - 1).Truncate(time.Second) }
