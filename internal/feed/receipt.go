package feed

import (
	"errors"
	"strconv"
	"strings"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/policy"
)

// Receipt is what Envoy keeps while a request runs. It has the prices, so that a settle does not depend on the rules.
type Receipt struct {
	Chargings    []policy.Charging // one for each reservation
	Reservations string            // as the engine writes them
}

// String writes each charging as HEADER/KIND/INPUT/OUTPUT/CACHED, with /FIRST/LAST for each range of statuses. Commas
// part them, and a space comes before the reservations. A header's name can hold none of those three.
func (r Receipt) String() string {
	var b []byte
	add := func(n uint64) { b = strconv.AppendUint(append(b, '/'), n, 10) }
	for i, c := range r.Chargings {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(b, c.Cost.Header...)
		add(uint64(c.Cost.Kind))
		add(c.Cost.Prices.Input)
		add(c.Cost.Prices.Output)
		add(c.Cost.Prices.Cached)
		for _, s := range c.Statuses {
			add(uint64(s.First))
			add(uint64(s.Last))
		}
	}
	return string(b) + " " + r.Reservations
}

var errReceipt = errors.New("the text is no receipt")

// maxReceipt bounds the memory that reading one takes. It leaves a kibibyte for each descriptor of the largest call.
const maxReceipt = limits.MaxDescriptors << 10

// ParseReceipt reads what [Receipt.String] writes.
func ParseReceipt(text string) (Receipt, error) {
	chargings, reservations, _ := strings.Cut(text, " ")
	if len(text) > maxReceipt {
		return Receipt{}, errReceipt
	}
	r := Receipt{Reservations: reservations}
	for charging := range strings.SplitSeq(chargings, ",") {
		header, rest, _ := strings.Cut(charging, "/")
		n := numbers(rest, "/")
		if len(n) < 4 || len(n)%2 != 0 {
			return Receipt{}, errReceipt
		}
		c := policy.Charging{Cost: policy.Cost{Kind: policy.CostKind(n[0]), Header: header, Prices: policy.Tokens{Input: n[1], Output: n[2], Cached: n[3]}}}
		for i := 4; i < len(n); i += 2 {
			c.Statuses = append(c.Statuses, policy.StatusRange{First: int(n[i]), Last: int(n[i+1])})
		}
		r.Chargings = append(r.Chargings, c)
	}
	return r, nil
}

// numbers returns nil unless all parts of the text are numbers.
func numbers(text, separator string) (all []uint64) {
	for part := range strings.SplitSeq(text, separator) {
		n, err := strconv.ParseUint(part, 10, 64)
		if err != nil {
			return nil
		}
		all = append(all, n)
	}
	return all
}
