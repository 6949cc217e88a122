package admin

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"envoy-rls/internal/fleet/reports"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/telemetry/top"
)

// Top is the most frequent keys of some stretch of time until now, most frequent first.
type Top struct {
	WindowSeconds int64     `json:"window_seconds"`
	Replicas      int       `json:"replicas"` // running, of those counted
	Warning       string    `json:"warning,omitempty"`
	Refused       []top.Row `json:"refused"`
	Shadow        []top.Row `json:"shadow"`
	Unmatched     []top.Row `json:"unmatched"`
}

// top takes the parameter since, a duration.
func (s *server) top(r *http.Request) (Top, error) {
	since, err := limits.ParseDuration(cmp.Or(r.FormValue("since"), top.Window.String()))
	if err != nil || since <= 0 || since > top.LongWindow {
		return Top{}, fail(http.StatusBadRequest, "since %.40q: want a duration of at most 1h", r.FormValue("since"))
	}
	view, span := s.Fleet.View(r.Context()), top.Span(since)
	keys, err := view.Keys, view.Err
	if span > top.Window {
		keys, err = s.Fleet.LongKeys(r.Context())
	}
	rows := func(tallies []top.Tally) []top.Row { return top.Merge(tallies, span, time.Now()) }
	answer := Top{
		WindowSeconds: seconds(span), Replicas: len(view.Members),
		Refused: rows(keys.Refused), Shadow: rows(keys.Shadow), Unmatched: rows(keys.Unmatched),
	}
	if errors.Is(err, reports.ErrCrowded) {
		answer.Warning = "Counts may be too low: " + err.Error()
	} else if err != nil {
		answer.Warning = "Cannot use Redis, so these are this replica's counts alone: " + err.Error()
	}
	return answer, nil
}
