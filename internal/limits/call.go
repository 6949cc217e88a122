package limits

import "time"

// Call is one question to the service.
type Call struct {
	Domain      string
	Descriptors []Descriptor  // at most MaxDescriptors
	Cost        uint64        // of descriptors without their own; 0 means 1
	Timeout     time.Duration // how long the caller will wait; 0 for no limit
}

// Descriptor is one thing that a call asks to be limited by.
type Descriptor struct {
	Entries []Entry
	Cost    uint64 // applies if OwnCost, and then 0 is a look
	OwnCost bool
	Refund  bool // gives the cost back
	Limit   Rate // if it has a unit, applies in place of the rules
}

// CostOf returns what a descriptor costs, before any limit multiplies it.
func (c *Call) CostOf(d *Descriptor) uint64 {
	if d.OwnCost {
		return d.Cost
	}
	return max(c.Cost, 1)
}

// Patience is the part of the caller's timeout that may be spent waiting. The rest is for the way back.
func (c *Call) Patience() time.Duration { return c.Timeout - c.Timeout/4 }
