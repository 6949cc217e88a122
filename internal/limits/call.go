package limits

import "time"

// Call is one question to the service: may this request pass? Envoy describes the request as a domain, which picks a
// tree of rules, and descriptors, each of which may match one rule in it. They are decided together.
type Call struct {
	Domain      string
	Descriptors []Descriptor  // at most MaxDescriptors
	Cost        uint64        // of descriptors without their own; 0 means 1
	Timeout     time.Duration // how long the caller will wait; 0 for no limit
	Caller      Caller        // may be nil
}

// Caller says when whoever made a call has left. A context is one.
type Caller interface{ Done() <-chan struct{} }

// Descriptor is one thing that a call asks to be limited by, such as plan=pro,api_key=k1.
type Descriptor struct {
	Entries []Entry
	Cost    uint64 // applies if OwnCost; 0 then checks the limit without spending
	OwnCost bool
	Guessed bool // the cost is an estimate, which is never more than a limit's amount in force
	Refund  bool // gives the cost back
	Limit   Rate // the descriptor limit: if it has a unit, it applies in place of the rules

	// Group, from 1 to MaxDescriptors, ties the quotas of descriptors together: they have room only if they all do. With 0
	// each quota is an alternative by itself.
	Group uint16

	Form  Form
	Match *Match // set by [List.Expand]; the entries are then what the item is counted per

	// Set by [Domain.Phased], and by [List.Expand].
	Phase   Phase
	Request RequestID // 0 in a reserve that is settled by its receipt
}

// Reports says whether the descriptor is known to come after a response, and so stands for no request.
func (d *Descriptor) Reports() bool { return d.Refund || d.Phase == Settle }

// CostOf returns what a descriptor costs, before any limit multiplies it.
func (c *Call) CostOf(d *Descriptor) uint64 {
	if d.OwnCost {
		return d.Cost
	}
	return max(c.Cost, 1)
}

// MaxWait is the part of the caller's timeout that may be spent waiting. The rest is for the way back.
func (c *Call) MaxWait() time.Duration { return c.Timeout - c.Timeout/4 }
