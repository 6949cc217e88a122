package replay

import (
	"crypto/sha256"
	"math"
	"slices"

	"envoy-rls/internal/config"
	"envoy-rls/internal/engine"
)

// comparison decides each request under the baseline too. It knows a client by name, since a counter's ID changes with the
// algorithm and the period.
type comparison struct {
	trial   *trial
	calls   Baseline // only its counts of calls
	changes roster[Change]
}

func (c Change) weight() float64 { return math.Abs(float64(c.Refused - c.Before)) }

func newComparison(baseline config.Result) *comparison { return &comparison{trial: newTrial(baseline)} }

// count takes a request and its verdict under the later rules.
//
// A refusal counts for each client that either set of rules blames. So a user who was refused by name, and is now refused
// by address, is not reported as no longer refused.
func (c *comparison) count(q *request, later *engine.Verdict) {
	earlier := c.trial.decide(q)
	defer earlier.Release()
	before, after := refusals(earlier), refusals(later)
	c.calls.Refused += before
	c.calls.CallsNewlyRefused += max(after-before, 0)
	c.calls.CallsNoLongerRefused += max(before-after, 0)

	var blamed []string
	for _, v := range [...]*engine.Verdict{earlier, later} {
		for i := range v.Outcomes {
			if o := &v.Outcomes[i]; o.Effect == engine.Denied {
				blamed = append(blamed, clientOf(v, o))
			}
		}
	}
	slices.Sort(blamed)
	for _, client := range slices.Compact(blamed) {
		digest := sha256.Sum256([]byte(q.call.Domain + "\n" + client)) // A client's name has no line break.
		id := idOf([16]byte(digest[:]))
		sofar := c.changes.records[id]
		c.changes.put(id, Change{Domain: q.call.Domain, Client: client, Before: sofar.Before + before, Refused: sofar.Refused + after})
	}
}

func refusals(v *engine.Verdict) int64 {
	if v.Code == engine.Refused {
		return 1
	}
	return 0
}

func (c *comparison) report(rows int) *Baseline {
	group := func(chosen func(Change) bool) Group {
		return Group{Clients: c.changes.count(chosen), Most: c.changes.heaviest(rows, chosen)}
	}
	b := c.calls
	b.NewlyRefused = group(func(c Change) bool { return c.Before == 0 })
	b.RefusedMore = group(func(c Change) bool { return c.Before > 0 && c.Refused > c.Before })
	b.RefusedLess = group(func(c Change) bool { return c.Refused > 0 && c.Refused < c.Before })
	b.NoLongerRefused = group(func(c Change) bool { return c.Refused == 0 })
	return &b
}
