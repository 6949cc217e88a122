package engine

import (
	"slices"
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

const (
	// placeGrace is how long a reserve waits for a place under a limit with no max_wait. A client's next request can overtake
	// the settle of its last, since Envoy sends that only once the response is on its way.
	placeGrace = 50 * time.Millisecond

	// The pause between two looks for a place doubles from the first to the second.
	firstLook, slowestLook = 500 * time.Microsecond, 20 * time.Millisecond
)

// awaitPlace takes the results of a refused call. If all that it lacks is places, it waits for those and tries again, for as
// long as its limits and its caller allow. crowded says that a max_wait was denied it, since too many calls are held.
func (e *Engine) awaitPlace(m *memory, call *limits.Call, matched matched, options planOptions) (waited time.Duration, crowded bool) {
	c := &m.coordination
	start, began := c.now, time.Now()
	patience, queues := c.patience(call)
	if patience == 0 {
		return 0, false
	}
	size := e.options.MaxHeld / e.Replicas()
	if !queues {
		size /= 2 // A flood on a cap must leave room for those who were promised a wait.
	}
	if !e.holds.reserve(start, size) {
		return 0, queues
	}
	defer e.holds.keep(start, 0)

	var left <-chan struct{}
	if call.Caller != nil {
		left = call.Caller.Done()
	}
	for options.patient {
		options.patient = c.awaitRoom(left, start, began, patience)
		if !options.patient && !c.wouldOffend() {
			break
		}
		c.now = start.Add(time.Since(began))
		c.withdrawRefusals()
		c.plan = matched.plan(m, call, c.now, options)
		for i := range c.plan {
			if p := &c.plan[i]; p.report { // What was forced has been charged already, and so has a report.
				p.report = false
			} else if p.Kind == store.Take {
				c.results[i] = result{}
			}
		}
		c.run()
		if again, _ := c.patience(call); again == 0 {
			break
		}
	}
	return time.Since(began), false
}

// patience returns how long the call may wait, or 0 if it is not refused for places alone. queues says that it is by a max_wait.
func (c *coordinator) patience(call *limits.Call) (patience time.Duration, queues bool) {
	if c.failed || c.tally(true).Passes() {
		return 0, false
	}
	patience, queues = limits.MaxPeriod, true
	if call.Timeout > 0 {
		patience = call.MaxWait() - min(call.MaxWait()/3, placeGrace) // The rest is for the last try.
	}
	for i := range c.plan {
		p, r := &c.plan[i], &c.results[i]
		switch {
		case r.Fits || p.Role == store.Advisory:
		case !p.Algorithm.Traits().Places || r.Cooling || r.Wait == store.Never:
			return 0, false
		case p.Request != 0 || c.reserves(p.Counter):
			patience, queues = min(patience, max(p.Limit.MaxWait, placeGrace)), queues && p.Limit.MaxWait > 0
		default:
			return 0, false
		}
	}
	return patience, queues
}

func (c *coordinator) reserves(counter limits.CounterID) bool {
	return slices.ContainsFunc(c.plan, func(p Planned) bool { return p.Counter == counter && p.Request != 0 })
}

// awaitRoom looks at the caps that were full until they all have room, and reports whether that was in time.
func (c *coordinator) awaitRoom(left <-chan struct{}, start, began time.Time, patience time.Duration) bool {
	for pause := firstLook; ; pause = min(2*pause, slowestLook) {
		rest := patience - time.Since(began)
		if rest <= 0 {
			return false
		}
		select {
		case <-left:
			return false
		case <-time.After(min(pause, rest)):
		}
		c.now = start.Add(time.Since(began))
		for i := range c.plan {
			if op := c.plan[i].Op; !c.results[i].Fits && op.Role != store.Advisory {
				op.Kind, op.Role, op.Group, op.Request = store.Peek, store.Advisory, 0, 0
				c.queue(i, op)
			}
		}
		c.send(store.Tally{}, true)
		replies := c.replies[:len(c.sent)]
		c.sent = c.sent[:0]
		if slices.ContainsFunc(replies, func(r store.Result) bool { return r.Err != nil }) {
			return false
		}
		if !slices.ContainsFunc(replies, func(r store.Result) bool { return !r.Fits }) {
			return true
		}
	}
}

// wouldOffend reports whether a cap that is full has a cooldown, which a patient try has not started.
func (c *coordinator) wouldOffend() bool {
	for i := range c.plan {
		if !c.results[i].Fits && c.plan[i].Cooldown > 0 {
			return true
		}
	}
	return false
}

// withdrawRefusals ends the wait for the settles of a try that was refused. Envoy will send one settle for all the tries.
func (c *coordinator) withdrawRefusals() {
	for i := range c.plan {
		if op := c.plan[i].Op; op.Kind == store.Take && op.Request != 0 && !op.Unique && !c.plan[i].Offline {
			op.Kind, op.Role, op.Group, op.Cost = store.Release, store.Advisory, 0, 0
			c.queue(i, op)
		}
	}
	c.send(store.Tally{Refused: true}, true)
	for n := range c.sent {
		if err := c.replies[n].Err; err != nil {
			c.owe(&c.ops[n], err, false, c.now)
		}
	}
	c.sent = c.sent[:0]
}
