package feed

import (
	"math"
	"strconv"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/policy"
)

// Ending is the entries of a descriptor that starts with [EndKey].
type Ending []limits.Entry

func (e Ending) value(key string) string {
	for _, entry := range e {
		if entry.Key == key {
			return entry.Value
		}
	}
	return ""
}

// Receipt returns the one that Envoy has handed back.
func (e Ending) Receipt() (Receipt, error) { return ParseReceipt(e.value(ReceiptKey)) }

// Cost returns what the request costs a limit in the end. What Envoy did not send, or sent in another form, is not known.
func (e Ending) Cost(c *policy.Charging, reserved uint64) uint64 {
	var r policy.Response
	r.Status, _ = strconv.Atoi(e.value(StatusKey))
	switch c.Cost.Kind {
	case policy.HeaderCost:
		r.HeaderCost = roundedUp(e.value(string(ResponseHeader(c.Cost.Header))))
	case policy.TokenCost:
		e.readTokens(&r)
	case policy.FixedCost:
	}
	return c.Final(reserved, &r)
}

// roundedUp returns nil unless the text is a number, and not negative.
func roundedUp(text string) *uint64 {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || !(n >= 0) || math.IsInf(n, 0) {
		return nil
	}
	return new(uint64(min(math.Ceil(n), 1<<53)))
}

func (e Ending) readTokens(r *policy.Response) {
	sent, err := strconv.ParseUint(e.value(SentKey), 10, 64)
	if err == nil {
		r.Sent, r.NoBody = sent, sent == 0
	}
	n := numbers(e.value(UsageKey), " ")
	if len(n) < 5 {
		return
	}
	r.SoFar, r.Received = policy.Tokens{Input: n[0], Output: n[1], Cached: n[2]}, n[3]
	if final := n[4] == 1; final {
		r.Usage = &r.SoFar
	}
}
