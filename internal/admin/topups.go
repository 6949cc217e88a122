package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/desc"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/history"
	"envoy-rls/internal/fleet/tables"
	"envoy-rls/internal/fleet/topups"
	"envoy-rls/internal/limits"
)

// TopUpRequest asks for a top-up.
type TopUpRequest struct {
	Target
	Limit string `json:"limit,omitempty"` // its name; needed if the descriptor has several fixed windows
	Add   uint64 `json:"add"`
	ID    string `json:"id,omitempty"` // the caller's own, such as a payment's; one top-up is made for it
}

// ToppedUp is the answer to a [TopUpRequest].
type ToppedUp struct {
	topups.TopUp
	Repeated bool   `json:"repeated,omitempty"` // it had been made before, so nothing has changed
	Warning  string `json:"warning,omitempty"`
}

// TopUps lists the top-ups in force.
type TopUps struct {
	TopUps  []topups.TopUp `json:"top_ups"` // at most [topups.MaxListed]
	Total   int            `json:"total"`
	Warning string         `json:"warning,omitempty"`
}

// TopUp makes a top-up.
func (c Client) TopUp(ctx context.Context, q TopUpRequest) (ToppedUp, error) {
	return postJSON[ToppedUp](ctx, c, "top-ups", q)
}

// TopUps lists the top-ups in force.
func (c Client) TopUps(ctx context.Context) (TopUps, error) {
	return send[TopUps](ctx, c, http.MethodGet, "top-ups", nil)
}

// RemoveTopUp takes a top-up back, and returns it.
func (c Client) RemoveTopUp(ctx context.Context, id string) (topups.TopUp, error) {
	return send[topups.TopUp](ctx, c, http.MethodDelete, "top-ups/"+url.PathEscape(id), nil)
}

func (s *server) listTopUps(r *http.Request) (answer TopUps, _ error) {
	if err := s.TopUps.Refresh(r.Context()); err != nil {
		answer.Warning = "Cannot use Redis, so these are the last top-ups that this replica knew of: " + err.Error()
	}
	listed, total := s.TopUps.List()
	answer.TopUps, answer.Total = append([]topups.TopUp{}, listed...), total
	return answer, nil
}

func (s *server) addTopUp(r *http.Request, q TopUpRequest) (answer ToppedUp, err error) {
	if q.Add == 0 || q.Add > limits.MaxAmount {
		return answer, fail(http.StatusBadRequest, "add %d: want from 1 to %d", q.Add, limits.MaxAmount)
	}
	call, err := s.counted(q.Target)
	if err != nil {
		return answer, err
	}
	u, err := s.windowFor(r.Context(), call, q.Limit)
	if err != nil {
		return answer, err
	}
	answer.TopUp, err = s.TopUps.Add(r.Context(), topups.Order{
		Text: s.viewer().Of(call.Domain, &call.Descriptors[0]), Limit: u.Limit.Label(),
		Counter: u.Counter, Start: u.Current.Start, End: u.Current.End, Add: q.Add, ID: q.ID,
	})
	answer.Repeated = errors.Is(err, topups.ErrMade)
	switch {
	case answer.Repeated && answer.Add != q.Add:
		return answer, fail(http.StatusConflict, "the id %.80q has been used for a top-up of %d, not %d", q.ID, answer.Add, q.Add)
	case answer.Repeated:
		return answer, nil
	case errors.As(err, new(tables.RefusalError)):
		return answer, fail(http.StatusConflict, "there is no room for more top-ups: %v", err)
	case err != nil:
		return answer, err
	}
	if u.Unlimited || u.Limit.ToppedUp(1) == u.Limit {
		answer.Warning = "A row or an override blocks this descriptor or lifts its limit. The top-up takes effect only once that has ended."
	}
	s.recordTopUp(r, "Top-up made", history.TopUpMade, &answer.TopUp)
	return answer, nil
}

// windowFor reads the fixed window that a top-up is for: the one of that name, or else the only one.
func (s *server) windowFor(ctx context.Context, call *limits.Call, name string) (engine.Usage, error) {
	readings, err := s.readUsage(ctx, call.Domain, call.Descriptors)
	if err != nil {
		return engine.Usage{}, err
	}
	all := slices.DeleteFunc(readings[0].Limits, func(u engine.Usage) bool { return u.Former })
	var labels []string
	var windows []engine.Usage
	for _, u := range all {
		labels = append(labels, u.Limit.Label())
		repeats := slices.ContainsFunc(windows, func(w engine.Usage) bool { return w.Counter == u.Counter })
		if u.Limit.Algorithm.Traits().Calendar && !repeats && (name == "" || name == u.Limit.Label()) {
			windows = append(windows, u)
		}
	}
	if slices.ContainsFunc(windows, func(u engine.Usage) bool { return !u.Limit.Shadow }) {
		windows = slices.DeleteFunc(windows, func(u engine.Usage) bool { return u.Limit.Shadow })
	}
	listed := desc.Printable(strings.Join(labels, ", "))
	switch {
	case len(windows) == 1:
		return windows[0], nil
	case len(all) == 0:
		hints := hintsFor(s.Engine.Rules(), s.tablesNow(), call)
		err = fail(http.StatusNotFound, "%s", strings.Join(append([]string{"no limit applies to this descriptor"}, hints...), "; "))
	case name != "" && !slices.Contains(labels, name):
		err = fail(http.StatusBadRequest, "the descriptor has no limit %.80q, only: %s", name, listed)
	case len(windows) == 0:
		err = fail(http.StatusBadRequest, "a top-up lasts until its window ends, so it needs a fixed_window; for this limit use --amount and --for")
	case name == "":
		err = fail(http.StatusBadRequest, "say with --limit which limit the top-up is for: %s", listed)
	default:
		err = fail(http.StatusBadRequest, "the descriptor has several counters for the limit %.80q; give more of its entries", name)
	}
	return engine.Usage{}, err
}

func (s *server) removeTopUp(r *http.Request) (topups.TopUp, error) {
	t, err := s.TopUps.Remove(r.Context(), r.PathValue("id"))
	if errors.Is(err, topups.ErrNone) {
		return t, fail(http.StatusNotFound, "%v", err)
	}
	if err == nil {
		s.recordTopUp(r, "Top-up removed", history.TopUpRemoved, &t)
	}
	return t, err
}

func (s *server) recordTopUp(r *http.Request, message string, action history.Action, t *topups.TopUp) {
	s.Log.Warn(message, zap.String("id", t.ID), zap.String("domain", t.Domain), zap.String("descriptor", t.Descriptor),
		zap.String("effect", t.Effect()), zap.Time("expires", t.Expires), zap.String("by", r.RemoteAddr))
	detail := fmt.Sprintf("%s, until %s (id %s)", t.Effect(), t.Expires.Format(time.RFC3339), t.ID)
	s.record(r, history.Change{Action: action, Domain: t.Domain, Descriptor: t.Descriptor, Details: []string{detail}})
}
