package policy

import (
	"cmp"
	"slices"
	"strconv"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
)

// Charging says what a request costs a limit. It holds all that a settle needs to know of the rules.
type Charging struct {
	Statuses []StatusRange // only responses with these count; all do if there are none
	Cost     Cost
}

// StatusRange is the HTTP statuses from First to Last.
type StatusRange struct{ First, Last int }

// Cost is an item's `cost` and `estimate`.
type Cost struct {
	Kind     CostKind
	Fixed    uint64 // of a FixedCost
	Header   string // of a HeaderCost, in lower case
	Prices   Tokens // of a TokenCost: what one token of each sort costs
	Estimate uint64 // 0 means the default
}

// CostKind says where a cost comes from.
type CostKind uint8

// The kinds of cost.
const (
	FixedCost  CostKind = iota
	HeaderCost          // a number in a header of the response
	TokenCost           // the usage in a language model's answer
)

// Tokens has a number for each sort of token. As a count, Input includes Cached.
type Tokens struct{ Input, Output, Cached uint64 }

// The keys of the entries in which a front end says what it found in a request's body. Each value is a whole number, and
// an entry is left out if that is not known.
const (
	MaxTokensKey = "rls.max_tokens" // the most that the request says it may generate
	BodyBytesKey = "rls.body_bytes" // 0 if it has no body
)

// Body is what is known of a request's body before the request is let through.
type Body struct {
	MaxTokens uint64 // 0 if it does not say
	Bytes     uint64
	Absent    bool // known to have none
}

func (b *Body) read(e limits.Entry) {
	n, err := strconv.ParseUint(e.Value, 10, 64)
	switch {
	case err != nil:
	case e.Key == MaxTokensKey:
		b.MaxTokens = n
	case e.Key == BodyBytesKey:
		b.Bytes, b.Absent = n, n == 0
	}
}

const (
	maxDefaultEstimate = 4096
	bytesPerToken      = 4 // of English text, roughly
)

// Reserve returns what is held of a limit until the cost is known. The kind must not be FixedCost.
func (c *Cost) Reserve(l *limits.Limit, body Body) uint64 {
	estimate := cmp.Or(c.Estimate, max(min(l.Amount/10, maxDefaultEstimate), 1))
	reserve := estimate
	switch {
	case c.Kind != TokenCost:
	case body.Absent:
		return 0
	default:
		if body.MaxTokens > 0 {
			reserve = product(body.MaxTokens, c.Prices.Output)
		}
		reserve += min(product(body.Bytes/bytesPerToken, c.Prices.Input), estimate)
	}
	return min(reserve, l.Capacity())
}

// Response is what is known of a request once it has ended.
type Response struct {
	Status int // 0 if the client hung up before it came

	HeaderCost *uint64 // nil if the response has no number in the limit's header
	Usage      *Tokens // nil if the answer reported none, or was cut short
	SoFar      Tokens  // what an answer that was cut short had reported

	NoBody         bool   // the request had none
	Sent, Received uint64 // bytes of the request's body, and of the answer's text
}

// Final returns what a request costs in the end, given what was reserved for it.
func (c *Charging) Final(reserved uint64, r *Response) uint64 {
	counts := func(s StatusRange) bool { return s.First <= r.Status && r.Status <= s.Last }
	prices := c.Cost.Prices
	switch {
	case len(c.Statuses) > 0 && r.Status != 0 && !slices.ContainsFunc(c.Statuses, counts):
		return 0
	case c.Cost.Kind == HeaderCost && r.HeaderCost != nil:
		return min(*r.HeaderCost, algo.MaxCost)
	case c.Cost.Kind != TokenCost:
		return reserved
	case r.Status >= 400 || r.NoBody:
		return 0
	case r.Usage != nil:
		return prices.of(*r.Usage)
	default:
		guess := r.SoFar
		guess.Input = max(guess.Input, r.Sent/bytesPerToken)
		guess.Output = max(guess.Output, r.Received/bytesPerToken)
		return max(reserved, prices.of(guess))
	}
}

func (prices Tokens) of(used Tokens) uint64 {
	cached := min(used.Cached, used.Input)
	return min(product(used.Input-cached, prices.Input)+product(cached, prices.Cached)+product(used.Output, prices.Output), algo.MaxCost)
}

// product stops at [algo.MaxCost].
func product(a, b uint64) uint64 { return uint64(min(float64(a)*float64(b), algo.MaxCost)) }
