package rls

import (
	"encoding/json"
	"fmt"
	"net/http"

	"envoy-rls/internal/engine"
)

// problem is the body of a refusal, after RFC 9457. It leaves out the optional status, which would have to be the
// response's: Envoy chooses that, and does not tell the service.
type problem struct {
	Type       string `json:"type"`
	Title      string `json:"title"`
	Detail     string `json:"detail"`
	Limit      string `json:"limit"`
	RetryAfter uint64 `json:"retry_after,omitempty"` // seconds
}

func appendProblem(b []byte, v *engine.Verdict) []byte {
	body, _ := json.Marshal(problem{ // Strings and numbers always encode.
		Type:       "about:blank",
		Title:      http.StatusText(http.StatusTooManyRequests),
		Detail:     problemDetail(v),
		Limit:      publicName(v.Cause.Limit),
		RetryAfter: seconds(v.RetryAfter),
	})
	b, start := begin(appendHeader(b, "Content-Type", "application/problem+json"), responseBody)
	return end(append(b, body...), start)
}

func problemDetail(v *engine.Verdict) string {
	rate := v.Cause.Limit.Rate
	switch {
	case !v.Cause.Counted():
		return fmt.Sprintf("The limit of %s cannot be checked just now. Try again in %s.", rate, v.RetryAfter)
	case v.RetryAfter == 0:
		return fmt.Sprintf("This request does not fit in the limit of %s. Waiting will not help.", rate)
	default:
		return fmt.Sprintf("The limit of %s has been reached. Try again in %s.", rate, v.RetryAfter)
	}
}
