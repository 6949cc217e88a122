// Package notify announces that a client has used a share of a limit, as the limit's notify_at asks: in the log, and to
// a webhook. It only watches verdicts, so nothing here can change or delay one. It knows no transport and no particular store.
package notify

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/desc"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

// Options are the parts of a [Notifier].
type Options struct {
	Claims  store.Store // shared by all replicas
	Webhook Webhook     // without a URL, events are only logged
	Count   func(result string)
	Log     *zap.Logger

	Viewer desc.Viewer // for the log; the webhook has to be told whom an event is about
	Shadow bool        // the engine lets every call pass
}

// What can come of a crossing, as [Options.Count] is told.
const (
	announced = "announced"
	skipped   = "skipped"
	delivered = "delivered"
	retried   = "retried"
	failed    = "failed"
	dropped   = "dropped"
)

// Results lists what [Options.Count] can be told.
var Results = []string{announced, skipped, delivered, retried, failed, dropped}

const (
	mostWaiting = 4096 // crossings, for their claims
	claimBatch  = 256

	// A replica claims a mark that calls find already crossed once in this time, and no more than so many such marks.
	recheckEvery = time.Minute
	mostChecked  = 100_000
)

// Notifier turns outcomes into events, one for each crossing however many replicas there are.
//
// The store gives each charge the balance before and after it, so exactly one call sees a share being crossed. That is
// not enough, in two ways. Usage also falls, by a refund, a settle or a bucket's refill, so a client who hovers at a share
// crosses it with every call. And the one call may never be seen: its reply came late, or the amount was lowered instead.
//
// So a replica announces a crossing only if it wins a claim in the store, which lasts until the budget would be whole
// again. In a fixed window it also claims, now and then, a share that calls find crossed already. Claims and posts are
// made by [Notifier.Run], behind bounded queues. A Notifier is safe for concurrent use.
type Notifier struct {
	options Options
	waiting chan *crossing

	mu      sync.Mutex
	checked map[mark]bool
}

// New returns a notifier, which announces nothing until it runs.
func New(options Options) *Notifier {
	return &Notifier{options: options, waiting: make(chan *crossing, mostWaiting), checked: map[mark]bool{}}
}

// Observe implements [engine.Observer].
func (n *Notifier) Observe(call *limits.Call, v *engine.Verdict, _ time.Duration) {
	for i := 0; i < len(v.Outcomes) && !v.Bucket; i++ {
		n.ObserveCharge(call, &v.Outcomes[i])
	}
}

// ObserveCharge implements [engine.ChargeObserver].
func (n *Notifier) ObserveCharge(call *limits.Call, o *engine.Outcome) {
	// What a failure mode has counted is one replica's share, and says nothing of the whole.
	if o.Limit.NotifyAt == nil || o.Failure != "" || o.Capacity == 0 || o.Limit.Uncapped {
		return
	}
	for _, share := range o.Limit.NotifyAt {
		m := markOf(o, share)
		if o.Capacity-o.Left < m.usage() {
			return
		}
		itself := o.Capacity-o.Before < m.usage()
		if due := m.windowEnd != 0 && n.check(m); !due && !itself {
			continue
		}
		select {
		case n.waiting <- n.crossingOf(call, o, m, itself):
		default:
			n.options.Count(skipped)
		}
	}
}

// check reports whether a mark is due to be claimed, and notes that it has been.
func (n *Notifier) check(m mark) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.checked[m] || len(n.checked) >= mostChecked {
		return false
	}
	n.checked[m] = true
	return true
}

// Forget takes the verdict of a reset, and lets its counters' shares be announced again. If the store fails, they are not.
func (n *Notifier) Forget(v *engine.Verdict) {
	var ops []store.Op
	now := time.Now()
	for i := range v.Outcomes {
		for _, share := range v.Outcomes[i].Limit.NotifyAt {
			op := markOf(&v.Outcomes[i], share).claim(now, now)
			op.Kind, op.Cost = store.Clear, 0
			ops = append(ops, op)
		}
	}
	if ops != nil {
		n.carryOut(ops)
	}
}

func (n *Notifier) carryOut(ops []store.Op) []store.Result {
	results := make([]store.Result, len(ops))
	n.options.Claims.Do(store.Request{Ops: ops, Split: true, Now: time.Now()}, results)
	return results
}

// Run announces crossings until ctx ends, and then for up to two seconds those that still wait.
func (n *Notifier) Run(ctx context.Context) {
	post := func(Event) {}
	if n.options.Webhook.URL != "" {
		p := startPoster(ctx, n.options)
		defer p.finish()
		post = p.post
	}
	for tick := time.Tick(recheckEvery); ctx.Err() == nil || len(n.waiting) > 0; {
		select {
		case first := <-n.waiting:
			batch := []*crossing{first}
			for len(batch) < claimBatch && len(n.waiting) > 0 {
				batch = append(batch, <-n.waiting)
			}
			for _, c := range n.claim(batch) {
				n.log(c)
				post(c.event)
			}
		case <-tick:
			n.mu.Lock()
			n.checked = map[mark]bool{}
			n.mu.Unlock()
		case <-ctx.Done():
		}
	}
}

// claim returns the crossings that are this replica's to announce. Where the store does not say, a call that saw the
// crossing itself is believed, since twice is better than never.
func (n *Notifier) claim(batch []*crossing) (won []*crossing) {
	var ops []store.Op
	var claimants []*crossing
	position := map[mark]int{} // A request is decided in one step, so two claims to one mark in it could both win.
	for _, c := range batch {
		if i, repeated := position[c.mark]; !repeated {
			position[c.mark], ops, claimants = len(ops), append(ops, c.claim), append(claimants, c)
		} else if c.itself && !claimants[i].itself {
			claimants[i] = c
		}
	}
	for i, r := range n.carryOut(ops) {
		if r.Err == nil && r.Fits || r.Err != nil && claimants[i].itself {
			won = append(won, claimants[i])
		}
	}
	return won
}

func (n *Notifier) log(c *crossing) {
	e := &c.event
	n.options.Count(announced)
	n.options.Log.Info("Usage has reached a share of its limit",
		zap.String("id", e.ID), zap.String("domain", e.Domain), zap.String("descriptor", c.logged), zap.String("limit", e.Limit),
		zap.Float64("share", e.Share), zap.Int64("used", e.Used), zap.Int64("amount", e.Amount), zap.Bool("shadow_mode", e.Shadow))
}
