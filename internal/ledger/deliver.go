package ledger

import (
	"context"
	"maps"
	"slices"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

const (
	// roundOps is how many operations are sent at once: few, so that the calls that come meanwhile are not held up.
	roundOps = 128
	// After a round that got through, the ledger rests for restFactor times as long as that took. So the replicas together
	// leave a Redis that has just come back to its calls, and slow down with it.
	restFactor = 3

	// After a failure it pauses for retryPause, and retryPauseEach for each counter or settle, since trying them all takes a while.
	retryPause     = 100 * time.Millisecond
	retryPauseEach = 20 * time.Microsecond

	// lastChance is how long a replica that is stopping goes on trying, since the store may just be coming back.
	lastChance = 1500 * time.Millisecond
)

// Attach appends the deliveries that are due for the counters of a request's operations. Sent with them, they keep the store
// from deciding a call without this replica's usage. Each result must then go to [Ledger.Acknowledge].
func (l *Ledger) Attach(ops []store.Op, now time.Time) []store.Op {
	if l.counters.Load() == 0 {
		return ops
	}
	own, at := len(ops), l.options.StoreTime(now)
	for i := 0; i < own && len(ops)-own < roundOps; i++ {
		counter := ops[i].Counter
		if !slices.ContainsFunc(ops[own:], func(op store.Op) bool { return op.Counter == counter }) {
			ops = l.appendDue(ops, classOf(&ops[i]), counter, at)
		}
	}
	return ops
}

func (l *Ledger) appendDue(ops []store.Op, class int, counter limits.CounterID, now float64) []store.Op {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.classes[class][counter]
	if a == nil {
		return ops
	}
	l.parcels -= a.prune(now)
	if len(a.parcels) == 0 {
		l.close(class, counter, a)
	}
	return a.appendOps(ops, counter, l.origin)
}

// Acknowledge takes the result of a delivery. After an error the parcel stays, to be sent again.
func (l *Ledger) Acknowledge(op *store.Op, r *store.Result) {
	if r.Err != nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.classes[classOf(op)][op.Counter]
	if a == nil || !a.acknowledge(op) {
		return
	}
	l.parcels--
	if len(a.parcels) == 0 {
		l.close(classOf(op), op.Counter, a)
	}
}

// Run delivers in the background until ctx ends, and then for up to lastChance more.
func (l *Ledger) Run(ctx context.Context) {
	sleep := func(d time.Duration) {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-l.filled:
		}
		if !l.deliver(time.Now, sleep) {
			w := l.Waiting()
			sleep(retryPause + time.Duration(w.Counters+w.Settles)*retryPauseEach)
			l.signal()
		}
	}
	for end := time.Now().Add(lastChance); !l.deliver(time.Now, sleep) && time.Now().Before(end); {
		time.Sleep(retryPause)
	}
}

// Deliver tries once to send all that is waiting, without a rest, and reports whether the store took it all.
func (l *Ledger) Deliver(now time.Time) bool {
	return l.deliver(func() time.Time { return now }, func(time.Duration) {})
}

// deliver goes through everything, since a shard that stays down must not hold up the others' counters. The longest periods
// go first.
func (l *Ledger) deliver(clock func() time.Time, sleep func(time.Duration)) (all bool) {
	all = true
	round := func(ops []store.Op) {
		start := clock()
		arrived := l.send(ops, start)
		all = all && arrived == len(ops)
		if arrived > 0 {
			sleep(restFactor * clock().Sub(start))
		}
	}
	for left := l.Waiting().Settles; left > 0; left -= roundOps {
		round(l.fresh(l.takeKept(min(left, roundOps)), clock()))
	}
	var ops []store.Op
	for class := len(l.classes) - 1; class >= 0; class-- {
		for _, counter := range l.countersOf(class) {
			had := len(ops)
			ops = l.appendDue(ops, class, counter, l.options.StoreTime(clock()))
			all = all && len(ops)-had < roundOps // Otherwise the counter may have more.
			if len(ops) >= roundOps {
				round(ops)
				ops = ops[:0]
			}
		}
	}
	round(ops)
	return all
}

func (l *Ledger) countersOf(class int) []limits.CounterID {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.classes[class]))
}

// fresh gives up the kept operations that are stale, and returns the others.
func (l *Ledger) fresh(kept []store.Op, now time.Time) (ops []store.Op) {
	for _, op := range kept {
		if stale(&op, l.options.StoreTime(now)) {
			l.giveUp(op)
		} else {
			ops = append(ops, op.AsOf(l.options.StoreTime(now)))
		}
	}
	return ops
}

// send returns how many of the operations the store has answered.
func (l *Ledger) send(ops []store.Op, now time.Time) (arrived int) {
	if len(ops) == 0 {
		return 0
	}
	results := make([]store.Result, len(ops))
	l.options.Store.Do(store.Request{Ops: ops, Split: true, Now: now}, results)
	for i := range ops {
		if ops[i].Kind == store.Deliver {
			l.Acknowledge(&ops[i], &results[i])
		}
	}
	for i, op := range ops {
		if results[i].Err == nil {
			l.options.Heard(&ops[i], &results[i])
			arrived++
		} else if op.Kind != store.Deliver {
			l.keepUnlessRun(op, results[i].Err)
		}
	}
	return arrived
}
