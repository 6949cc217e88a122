package promises

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// descriptor is plan=PLAN,user=USER. The plan picks the rule.
type descriptor struct{ plan, user string }

func (d descriptor) String() string { return d.plan + "/" + d.user }

// call is one request from Envoy.
type call struct {
	items  []item
	cost   uint64 // of items without their own; 0 means 1
	refund bool
}

// item is a descriptor in a call.
type item struct {
	who  descriptor
	cost uint64
	own  bool // the item has a cost of its own

	half, id string // the key and value of a last entry that reserves or settles
}

// byReceipt is the half of an item that reserves with no ID.
const byReceipt = "receipt"

// callOf returns a call that costs 1, with no cost of its own.
func callOf(descriptors ...descriptor) call {
	var c call
	for _, who := range descriptors {
		c.items = append(c.items, item{who: who})
	}
	return c
}

func (c call) costOf(i item) uint64 {
	if i.own {
		return i.cost
	}
	return max(c.cost, 1)
}

func (c call) hasOwnCost() bool {
	return slices.ContainsFunc(c.items, func(i item) bool { return i.own })
}

// refunded returns the call that gives c's costs back. As in Envoy, each of its descriptors has its own cost.
func (c call) refunded() call {
	refund := call{refund: true}
	for _, i := range c.items {
		refund.items = append(refund.items, item{who: i.who, cost: c.costOf(i), own: true})
	}
	return refund
}

func (c call) String() string {
	var items []string
	for _, i := range c.items {
		kind := "cost"
		switch {
		case c.refund:
			kind = "refund"
		case i.own:
			kind = "own cost"
		}
		items = append(items, fmt.Sprintf("%v%s %s %d", i.who, optional(i.half, i.id), kind, c.costOf(i)))
	}
	return strings.Join(items, " + ")
}

// answer is what a client learns from a call.
type answer struct {
	passed     bool
	limit      string        // that a refusal names
	retryAfter time.Duration // 0 if left out
	receipt    string
	statuses   []status // one for each item
}

type status struct {
	refused   bool
	limited   bool // it shows an enforced limit
	remaining uint64
}

func (a answer) String() string {
	if a.passed {
		return "passed"
	}
	return fmt.Sprintf("refused by %s, Retry-After %v", a.limit, a.retryAfter)
}

// balance is what the inspect command shows of a limit. It is negative in debt.
type balance struct{ left, capacity int64 }

// override is what the override command sets.
type override struct {
	who       descriptor
	limit     string // empty for all
	amount    uint64
	unlimited bool
	until     time.Time
}

func (o override) covers(l limit) bool { return o.limit == "" || o.limit == l.name }

func (o override) String() string {
	effect := fmt.Sprint("amount ", o.amount)
	if o.unlimited {
		effect = "unlimited"
	}
	return fmt.Sprintf("override %v, %s: %s until %v", o.who, cmp.Or(o.limit, "all limits"), effect, o.until.Sub(start))
}
