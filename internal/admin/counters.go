package admin

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/desc"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/history"
	"envoy-rls/internal/fleet/overrides"
	"envoy-rls/internal/fleet/topups"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
	"envoy-rls/internal/telemetry/top"
)

// Inspection is the state of a descriptor's counters.
type Inspection struct {
	desc.Text
	Outcome   string               `json:"outcome"`          // a [engine.Match]
	Client    bool                 `json:"client,omitempty"` // limits of a list are counted per these entries
	Counters  []Counter            `json:"counters"`
	Overrides []overrides.Override `json:"overrides"`
	TopUps    []topups.TopUp       `json:"top_ups,omitempty"`
	Hints     []string             `json:"hints,omitempty"` // if unmatched
}

// Counter is one limit's count of a descriptor, with any override applied.
type Counter struct {
	ID        string `json:"id"` // as in top
	Limit     string `json:"limit"`
	Source    string `json:"source,omitempty"`
	Rate      string `json:"rate"`
	Amount    uint64 `json:"amount"` // that of Rate
	Algorithm string `json:"algorithm"`
	SetBy     string `json:"set_by,omitempty"`      // a [limits.Setter]
	Uncapped  bool   `json:"unlimited,omitempty"`   // it never refuses: by a row or, after a reset, by an override
	Shadow    bool   `json:"shadow_mode,omitempty"` // of the limit, or of the whole service
	SharedBy  string `json:"shared_by,omitempty"`   // if others count on it too, the pattern of their descriptors

	Capacity  int64  `json:"capacity"`
	Remaining int64  `json:"remaining"`           // negative in debt
	Cleared   *int64 `json:"cleared,omitempty"`   // after a reset, the usage that it cleared
	Refusing  bool   `json:"refusing"`            // a call of Cost finds no room
	RetryIn   int64  `json:"retry_in_seconds"`    // until it does; 0 if it does now or never will
	ResetIn   int64  `json:"reset_in_seconds"`    // until the budget is whole
	Cooldown  int64  `json:"cooldown_in_seconds"` // until the cooldown ends

	Cost        uint64   `json:"cost"` // of the next call: that of the descriptor's last refused one, or else the rule's
	LastRefusal *Refusal `json:"last_refusal,omitempty"`
	AmpleAmount uint64   `json:"ample_amount,omitempty"` // for an override that makes room; it does not end a cooldown

	Reservations int64 `json:"reservations,omitempty"`   // that are open; under concurrency, the places in use
	Expired      int64 `json:"expired_leases,omitempty"` // that ran out; forgotten after ten idle minutes
	Offences     int64 `json:"offences,omitempty"`       // that count toward a longer cooldown
}

func (s *server) inspect(r *http.Request, t Target) (Inspection, error) {
	call, err := s.counted(t)
	if err != nil {
		return Inspection{}, err
	}
	next := s.nextCall(r.Context(), call)
	v, err := s.Engine.InspectAt(call, time.Now(), next.cost)
	if err != nil {
		return Inspection{}, err
	}
	return s.describe(call, v, next), nil
}

func (s *server) reset(r *http.Request, t Target) (Inspection, error) {
	call, err := s.counted(t)
	if err != nil {
		return Inspection{}, err
	}
	v, err := s.Engine.Reset(call, time.Now())
	if err != nil {
		return Inspection{}, err
	}
	s.AfterReset(v)
	next := s.nextCall(r.Context(), call)
	cleared := make([]Counter, len(v.Outcomes))
	logged := s.viewer().Of(call.Domain, &call.Descriptors[0])
	change := history.Change{Action: history.Reset, Domain: logged.Domain, Descriptor: logged.Descriptor}
	for i, c := range v.Outcomes {
		cleared[i] = s.describeCounter(call, &c, next)
		counter := &cleared[i]
		counter.Cleared = new(int64(c.Left - c.Before))
		s.Log.Warn("Counter reset", zap.String("id", counter.ID), zap.String("domain", logged.Domain),
			zap.String("descriptor", logged.Descriptor), zap.String("limit", counter.Limit),
			zap.Int64p("cleared", counter.Cleared), zap.String("by", r.RemoteAddr))
		change.Details = append(change.Details, fmt.Sprintf("cleared %d of %s", *counter.Cleared, counter.Limit))
	}
	if len(v.Outcomes) > 0 {
		s.record(r, change)
	}

	// To reach the counters, a reset sets aside whatever blocks or lifts a limit. So its verdict is not what a call would find.
	if v, err = s.Engine.InspectAt(call, time.Now(), next.cost); err != nil {
		return Inspection{}, fmt.Errorf("the counters were reset, but cannot be read again: %w", err)
	}
	answer := s.describe(call, v, next)
	answer.Counters = afterReset(cleared, answer.Counters)
	return answer, nil
}

// afterReset gives each cleared counter its present state. One that has none is of a limit that an override has lifted.
func afterReset(cleared, present []Counter) []Counter {
	counters := make([]Counter, len(cleared))
	for i, c := range cleared {
		if at := slices.IndexFunc(present, func(p Counter) bool { return p.Limit == c.Limit && p.Source == c.Source }); at >= 0 {
			counters[i] = present[at]
			counters[i].Cleared = c.Cleared
		} else {
			c.Uncapped, c.SetBy, c.Refusing, c.RetryIn = true, string(limits.ByOverride), false, 0
			counters[i] = c
		}
	}
	return counters
}

func (s *server) describe(call *limits.Call, v *engine.Verdict, next nextCall) Inspection {
	match := v.Statuses[0].Match
	answer := Inspection{
		Text:    s.viewer().Showing().Of(call.Domain, &call.Descriptors[0]), // The values are the asker's own.
		Outcome: match.String(), Counters: []Counter{}, Overrides: []overrides.Override{},
	}
	answer.Client = call.Descriptors[0].Form == limits.Client && match != engine.Unmatched
	for i := range v.Outcomes {
		answer.Counters = append(answer.Counters, s.describeCounter(call, &v.Outcomes[i], next))
		if o := &v.Outcomes[i]; o.Limit.Added() > 0 {
			answer.TopUps = append(answer.TopUps, s.TopUps.Of(o.Counter, o.Limit.Move(time.Now()))...)
		}
	}
	digest := digestOf(call)
	for _, o := range s.Overrides.List() {
		raises := func(c engine.Outcome) bool { return slices.Contains(o.Raises, c.Counter) }
		if o.Digest == digest || slices.ContainsFunc(v.Outcomes, raises) {
			answer.Overrides = append(answer.Overrides, o)
		}
	}
	if match == engine.Unmatched {
		answer.Hints = hintsFor(v.Rules, s.tablesNow(), call)
	}
	return answer
}

func (s *server) describeCounter(call *limits.Call, c *engine.Outcome, next nextCall) Counter {
	cost := next.cost(c.Limit, c.Counter)
	counter := Counter{
		ID: top.CounterID(c.Counter), Limit: c.Limit.Label(), Source: c.Limit.Source.String(),
		Rate: c.Limit.Rate.String(), Amount: c.Limit.Amount, Algorithm: c.Limit.Algorithm.String(), Shadow: c.Limit.Shadow || s.ShadowMode,
		SetBy: string(c.Limit.SetBy()), Uncapped: c.Limit.Uncapped,
		Capacity: int64(c.Capacity), Remaining: int64(c.Left), Refusing: c.Wait > 0,
		ResetIn: seconds(c.Reset), Cooldown: seconds(c.CooldownFor),
		Reservations: int64(c.Open), Expired: int64(c.Expired), Offences: int64(c.Offences),
		Cost: uint64(cost), LastRefusal: next.lastRefusal(c.Limit, c.Counter), AmpleAmount: ampleAmount(c, cost),
	}
	if c.Limit.Shared() {
		counter.SharedBy = s.viewer().Showing().Pattern(c.Limit, call.Domain, &call.Descriptors[0])
	}
	if c.Wait != store.Never {
		counter.RetryIn = seconds(c.Wait)
	}
	return counter
}

// seconds rounds up.
func seconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }
