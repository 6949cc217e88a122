package engine

import (
	"sync"

	"envoy-rls/internal/limits"
)

// memory is where one call's values live, so that deciding a call allocates nothing. Each step appends to its own part,
// and reads the values of earlier steps only through what those returned.
type memory struct {
	call       limits.Call // phased
	descriptor limits.Descriptor
	expansion  limits.Expansion

	statuses []Status // match
	applied  []applied

	plan  Plan // plan
	taken map[limits.CounterID]float64

	coordination coordinator // coordinate

	outcomes []Outcome // conclude
	verdict  Verdict
}

var memories = sync.Pool{New: func() any { return &memory{taken: map[limits.CounterID]float64{}} }}

func newMemory() *memory { return memories.Get().(*memory) }

// Release lets the verdict's memory serve another call. It is optional, and nothing of the verdict may be used afterwards.
func (v *Verdict) Release() {
	const many = 64 // The memory of an unusual call is left to the collector.
	if m := v.memory; cap(m.plan) <= many && cap(m.applied) <= many && cap(m.statuses) <= many {
		memories.Put(m)
	}
}
