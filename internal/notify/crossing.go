package notify

import (
	"crypto/rand"
	"fmt"
	"math"
	"time"

	"envoy-rls/internal/desc"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/algo"
	"envoy-rls/internal/store"
)

// Event says that a counter's usage has reached a share of its amount. It is the body of a webhook's request.
type Event struct {
	ID          string    `json:"id"` // the same in each attempt to post it
	Time        time.Time `json:"time"`
	Domain      string    `json:"domain"`
	Descriptor  string    `json:"descriptor"` // of the call that crossed
	Limit       string    `json:"limit"`
	Share       float64   `json:"share"`
	Used        int64     `json:"used"`
	Amount      int64     `json:"amount"`
	WindowStart time.Time `json:"window_start,omitzero"` // of a fixed window
	WindowEnd   time.Time `json:"window_end,omitzero"`
	Shadow      bool      `json:"shadow_mode,omitempty"` // the limit refuses nobody
}

// mark is one share of one counter's amount, in one window. Another amount makes another mark.
type mark struct {
	counter       limits.CounterID
	share, amount float64
	windowEnd     float64 // 0 unless the windows are fixed
}

func markOf(o *engine.Outcome, share float64) mark {
	return mark{counter: o.Counter, share: share, amount: o.Capacity, windowEnd: o.WindowEnd}
}

// usage is the least that reaches the mark. The last factor undoes rounding, by which 0.07 of 100 is a little over 7.
func (m mark) usage() float64 { return math.Ceil(m.share * m.amount * (1 - 1e-14)) }

// claim returns an operation that only one replica can carry out before until: it takes from a counter of 1 that is the
// mark's own. A claim is thus kept like any counter, in whatever store there is.
func (m mark) claim(now, until time.Time) store.Op {
	return store.Op{
		Counter: m.counter.Derive(fmt.Sprintf("notified at %v of %.0f until %.0f", m.share, m.amount, m.windowEnd)),
		Action: store.Action{Kind: store.Take, Role: store.Enforced, Terms: algo.Terms{
			Algorithm: algo.FixedWindow, Amount: 1, Capacity: 1, Cost: 1, Need: 1,
			Period: store.Micros(until.Sub(now) + claimSlack), Boundaries: [3]float64{store.Instant(until)},
		}},
	}
}

// claimSlack lets the claim of a fixed window outlast the window, for the sake of a replica that is slow to make its own.
const claimSlack = time.Minute

// crossing is an event that waits for its claim.
type crossing struct {
	event  Event
	logged string // the descriptor, as it may be shown
	mark   mark
	claim  store.Op
	itself bool // the call crossed the mark, rather than finding it crossed
}

func (n *Notifier) crossingOf(call *limits.Call, o *engine.Outcome, m mark, itself bool) *crossing {
	now, d := time.Now(), &call.Descriptors[o.Descriptor]
	text := desc.Whole(call.Domain, d)
	c := &crossing{logged: n.options.Viewer.Of(call.Domain, d).Descriptor, mark: m, itself: itself, event: Event{
		ID: rand.Text(), Time: now.UTC(), Domain: text.Domain, Descriptor: text.Descriptor, Limit: o.Limit.Label(),
		Share: m.share, Used: int64(o.Capacity - o.Left), Amount: int64(o.Capacity), Shadow: o.Limit.Shadow || n.options.Shadow,
	}}
	if m.windowEnd == 0 {
		c.claim = m.claim(now, now.Add(max(o.Reset, time.Second)))
	} else {
		c.event.WindowStart, c.event.WindowEnd = o.Limit.WindowUntil(m.windowEnd)
		c.claim = m.claim(now, now.Add(o.Reset+claimSlack))
	}
	return c
}
