package admin

import (
	"cmp"
	"context"
	"net/http"
	"strconv"

	"envoy-rls/internal/fleet/history"
)

// The headers in which a request says who makes its change, and why. They serve for any route, whatever its body is.
const (
	byHeader     = "X-Changed-By"
	reasonHeader = "X-Change-Reason"
)

// History is the latest changes, newest first.
type History struct {
	Entries []history.Entry `json:"entries"`
	Warning string          `json:"warning,omitempty"`
}

// History returns the latest changes.
func (c Client) History(ctx context.Context) (History, error) {
	return send[History](ctx, c, http.MethodGet, "history", nil)
}

// history takes the parameter n, the most entries to give.
func (s *server) history(r *http.Request) (answer History, _ error) {
	n, err := strconv.ParseUint(cmp.Or(r.FormValue("n"), strconv.Itoa(history.Keep)), 10, 30)
	if err != nil {
		return answer, fail(http.StatusBadRequest, "n %.40q: want a whole number", r.FormValue("n"))
	}
	if answer.Entries, err = s.History.Read(r.Context()); err != nil {
		answer.Warning = "Cannot use Redis, so these are only the changes that wait on this replica: " + err.Error()
	}
	answer.Entries = answer.Entries[:min(len(answer.Entries), int(n))]
	for i := range answer.Entries {
		s.maskAgain(&answer.Entries[i].Change)
	}
	return answer, nil
}

// record adds the change that a request has made to the history, even if its caller has left.
func (s *server) record(r *http.Request, change history.Change) {
	s.History.Record(context.WithoutCancel(r.Context()), authorOf(r), change)
}

func authorOf(r *http.Request) history.Author {
	return history.Author{By: r.Header.Get(byHeader), Reason: r.Header.Get(reasonHeader), Address: r.RemoteAddr}
}

// checkAuthor refuses a request whose author the history has no room for, before it changes anything.
func checkAuthor(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch author := authorOf(r); {
		case len(author.By) > history.MaxBy:
			writeError(w, fail(http.StatusBadRequest, "--by (%s) has %d bytes; want at most %d", byHeader, len(author.By), history.MaxBy))
		case len(author.Reason) > history.MaxReason:
			writeError(w, fail(http.StatusBadRequest, "--reason (%s) has %d bytes; want at most %d", reasonHeader, len(author.Reason), history.MaxReason))
		default:
			next.ServeHTTP(w, r)
		}
	})
}
