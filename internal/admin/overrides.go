package admin

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/desc"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/fleet/history"
	"envoy-rls/internal/fleet/overrides"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/table"
)

// MaxOverrideDays is how long an override may last: enough for a monthly quota. What is needed for longer is a rule.
const MaxOverrideDays = 31

// maxSharers is how many of the rules that share a raised counter are named.
const maxSharers = 20

// OverrideRequest asks for an override.
type OverrideRequest struct {
	Target
	Limit     string  `json:"limit,omitempty"` // its name; needed with an Amount above 0 if the rule has several
	Amount    *uint64 `json:"amount,omitempty"`
	Unlimited bool    `json:"unlimited,omitempty"`
	For       string  `json:"for"` // such as 2h or 30d
}

// Overrides lists the overrides in force.
type Overrides struct {
	Overrides []overrides.Override `json:"overrides"`
	Warning   string               `json:"warning,omitempty"`
}

func (s *server) listOverrides(r *http.Request) (Overrides, error) {
	var answer Overrides
	if err := s.Overrides.Refresh(r.Context()); err != nil {
		answer.Warning = "Cannot use Redis, so these are the last that this replica knew of: " + err.Error()
	}
	answer.Overrides = s.Overrides.List()
	return answer, nil
}

func (s *server) setOverride(r *http.Request, q OverrideRequest) (o overrides.Override, err error) {
	ttl, err := q.validate()
	if err != nil {
		return o, err
	}
	call, err := s.counted(q.Target)
	if err != nil {
		return o, err
	}
	if o.Limit, err = q.chooseLimit(s.Engine.Rules(), s.tablesNow(), call); err != nil {
		return o, err
	}
	o.Text, o.Digest, o.Amount = s.viewer().Of(call.Domain, &call.Descriptors[0]), digestOf(call), q.Amount
	if o.Rate, err = rateOf(engine.Preview(s.Engine.Rules(), s.tablesNow(), call).Outcomes, &o); err != nil {
		return o, err
	}
	o.Raises, o.SharedWith = raisedBy(s.Engine.Rules(), s.tablesNow(), call, &o)
	switch o, err = s.Overrides.Set(r.Context(), o, ttl); {
	case errors.Is(err, board.ErrFull):
		return o, fail(http.StatusConflict, "there are %d overrides already: remove one, or change the rules", board.MaxNotes)
	case err == nil:
		s.Log.Warn("Override set", append(o.LogFields(), zap.String("by", r.RemoteAddr))...)
		s.record(r, overrideChange(history.OverrideSet, &o, "until"))
	}
	return o, err
}

func (s *server) removeOverride(r *http.Request) (o overrides.Override, err error) {
	if err := s.Overrides.Refresh(r.Context()); err != nil {
		return o, err
	}
	list := s.Overrides.List()
	at := slices.IndexFunc(list, func(o overrides.Override) bool { return o.ID == r.PathValue("id") })
	if at < 0 {
		return o, fail(http.StatusNotFound, "there is no such override; it may have expired")
	}
	o = list[at]
	if err = s.Overrides.Remove(r.Context(), o.ID); err == nil {
		s.Log.Warn("Override removed", append(o.LogFields(), zap.String("by", r.RemoteAddr))...)
		s.record(r, overrideChange(history.OverrideRemoved, &o, "was to last until"))
	}
	return o, err
}

func overrideChange(action history.Action, o *overrides.Override, until string) history.Change {
	detail := fmt.Sprintf("%s, %s %s (id %s)", o.Effect(), until, o.Expires.UTC().Format(time.RFC3339), o.ID)
	return history.Change{Action: action, Domain: o.Domain, Descriptor: o.Descriptor, Details: []string{detail}}
}

func (q *OverrideRequest) validate() (ttl time.Duration, err error) {
	ttl, err = limits.ParseDuration(q.For)
	switch {
	case err != nil, ttl < time.Second, ttl > MaxOverrideDays*24*time.Hour:
		return 0, fail(http.StatusBadRequest, "for %.40q: want a duration from 1s to %dd", q.For, MaxOverrideDays)
	case q.Unlimited == (q.Amount != nil):
		return 0, fail(http.StatusBadRequest, "give either an amount or unlimited")
	case q.Amount != nil && *q.Amount > limits.MaxAmount:
		return 0, fail(http.StatusBadRequest, "amount %d: the most is %d", *q.Amount, limits.MaxAmount)
	}
	return ttl, nil
}

// chooseLimit returns the name of the limit to change, or none for all. It refuses an override that would change
// nothing, or more than was meant. The only limit of a rule is chosen whether or not it was asked for, so that an
// override replaces an earlier one however the two were put.
func (q *OverrideRequest) chooseLimit(rules *limits.RuleSet, tables table.View, call *limits.Call) (string, error) {
	checks := engine.Preview(rules, tables, call).Outcomes
	var labels []string
	for _, c := range checks {
		if !slices.Contains(labels, c.Limit.Label()) { // Several items of a list may have one name.
			labels = append(labels, c.Limit.Label())
		}
	}
	listed := desc.Printable(strings.Join(labels, ", "))
	switch {
	case len(checks) == 0:
		return "", fail(http.StatusNotFound, "%s", strings.Join(append([]string{"no limit applies to this descriptor"}, hintsFor(rules, tables, call)...), "; "))
	case q.Limit != "" && !slices.Contains(labels, q.Limit):
		return "", fail(http.StatusBadRequest, "the descriptor has no limit %q, only: %s", q.Limit, listed)
	case len(labels) == 1:
		return checks[0].Limit.Name, nil
	case q.Limit == "" && q.Amount != nil && *q.Amount > 0:
		return "", fail(http.StatusBadRequest, "say with --limit which limit the amount is for: %s", listed)
	}
	return q.Limit, nil
}

// rateOf returns an override's amount with the period of the limit that it is for, if that is one limit. It refuses an
// amount that the limit cannot have.
func rateOf(checks []engine.Outcome, o *overrides.Override) (string, error) {
	for _, c := range checks {
		if o.Amount == nil || len(checks) > 1 && c.Limit.Label() != o.Limit {
			continue
		}
		rate := c.Limit.WithAmount(*o.Amount).Rate
		if rate.Amount < *o.Amount {
			return "", fail(http.StatusBadRequest, "amount %d: the most for this limit is %v; for no limit, use --unlimited", *o.Amount, rate)
		}
		return rate.String(), nil
	}
	return "", nil
}

// raisedBy returns the shared counters that an override raises, and the rules of those who share them.
func raisedBy(rules *limits.RuleSet, tables table.View, call *limits.Call, o *overrides.Override) (counters []limits.CounterID, sharedWith []string) {
	d := &call.Descriptors[0]
	if o.Amount == nil || d.Limit.Unit != 0 {
		return nil, nil
	}
	for counter, sharers := range engine.Raises(rules, tables, &engine.Override{Domain: call.Domain, Entries: d.Entries, Limit: o.Limit, Amount: *o.Amount}) {
		counters = append(counters, counter)
		for _, l := range sharers[:min(len(sharers), maxSharers)] {
			sharedWith = append(sharedWith, l.Rule.Path)
		}
		if more := len(sharers) - maxSharers; more > 0 {
			sharedWith = append(sharedWith, fmt.Sprintf("%d more rules", more))
		}
	}
	return counters, sharedWith
}
