package loadgen

import (
	"context"
	"time"
)

const (
	redialPause = 20 * time.Millisecond
	longestWait = 50 * time.Millisecond // how long a quiet worker takes to see that the run has ended
)

// quietWait grows with the connections, so that thousands of them do not spend a core on waking up.
func (r *run) quietWait() time.Duration {
	return max(longestWait, time.Duration(r.Connections)*250*time.Microsecond)
}

// call is one request, and when it should have left and did.
type call struct {
	number    int64
	due, sent time.Duration
}

// worker decides when the calls of one connection leave, and replaces the connection when it closes.
type worker struct {
	run     *run
	addr    string
	request *template
	conn    *conn

	slot     int64  // this worker's next place in the fixed-rate schedule
	waiting  []call // calls to send before any new one, such as those that a server said it had not begun
	finished bool   // no new call will become due
}

func newWorker(ctx context.Context, r *run, index int) (*worker, error) {
	request, err := r.Request.encode()
	if err != nil {
		return nil, err
	}
	w := &worker{run: r, addr: r.Addrs[index%len(r.Addrs)], request: request, slot: int64(index)}
	w.conn, err = dial(ctx, w.addr, r.Request.method(), r.TLS, r.Timeout, w)
	return w, err
}

func (w *worker) work(ctx context.Context) {
	for w.conn != nil {
		err := w.drive(ctx)
		if err != nil {
			w.conn.abandon(w.run.now(), err)
		}
		w.conn.close()
		w.conn = w.redial(ctx)
	}
}

// drive uses the connection until it fails, or until it has nothing in flight and nothing more to carry.
func (w *worker) drive(ctx context.Context) error {
	for {
		now := w.run.now()
		w.conn.expire(now)
		w.send(ctx, now)
		if w.conn.inFlight() == 0 && (w.done() || w.conn.draining) {
			return nil
		}
		wake := min(now+w.run.quietWait(), w.conn.nextExpiry())
		if w.run.Rate > 0 && !w.finished && w.hasRoom() {
			wake = min(wake, w.slotTime())
		}
		if err := w.conn.exchange(w.run.start.Add(wake)); err != nil {
			return err
		}
		if err := w.conn.handleFrames(w.run.now()); err != nil {
			return err
		}
	}
}

func (w *worker) done() bool { return w.finished && len(w.waiting) == 0 }

func (w *worker) hasRoom() bool {
	return w.conn.inFlight() < w.run.InFlight && w.conn.accepts(len(w.request.message))
}

// send starts the calls that are due and have room, and drops those that have waited too long for it.
func (w *worker) send(ctx context.Context, now time.Duration) {
	for {
		c, ok := w.take(ctx, now, now-w.run.Timeout)
		if !ok {
			break
		}
		w.ended(c, now, outcome{errorKind: ErrNotSent, detail: "no room on the connection before the timeout"})
	}
	for w.hasRoom() {
		c, ok := w.take(ctx, now, now)
		if !ok {
			return
		}
		w.conn.start(c, w.request.forCall(w.run.Request.FirstKey+c.number))
	}
	if w.run.Rate == 0 && w.conn.inFlight() == 0 && len(w.waiting) == 0 {
		// No answer is coming to set off the next call. Let one wait, so that a server that gives no room shows as errors.
		if c, ok := w.take(ctx, now, now); ok {
			w.waiting = append(w.waiting, c)
		}
	}
}

// take returns the next call if it was due by the given instant. In a closed loop a new call is always due now.
func (w *worker) take(ctx context.Context, now, dueBy time.Duration) (call, bool) {
	if len(w.waiting) > 0 && w.waiting[0].due <= dueBy {
		c := w.waiting[0]
		w.waiting, c.sent = w.waiting[1:], now
		return c, true
	}
	r := w.run
	c := call{due: now, sent: now}
	if r.Rate > 0 {
		c.due = w.slotTime()
	}
	if ctx.Err() != nil || r.Duration > 0 && c.due >= r.Duration || r.Calls > 0 && r.claimed.Load() >= r.Calls {
		w.finished = true
	}
	if w.finished || c.due > dueBy {
		return call{}, false
	}
	w.slot += int64(r.Connections)
	c.number = r.claimed.Add(1) - 1
	return c, r.Calls == 0 || c.number < r.Calls
}

func (w *worker) slotTime() time.Duration {
	connections, burst := int64(w.run.Connections), int64(max(w.run.Burst, 1))
	nth, index := w.slot/connections, w.slot%connections
	first := (nth/burst*connections + index) * burst // of this burst, among the calls of all connections
	return time.Duration(float64(first) * float64(time.Second) / w.run.Rate)
}

// redial returns a new connection, or nil once the worker has no use for one. Each failed attempt fails the calls
// that are due, which in a closed loop is one.
func (w *worker) redial(ctx context.Context) *conn {
	for !w.done() {
		// Calls wait for a connection about as long as they would for an answer.
		attempt, cancel := context.WithTimeout(ctx, max(w.run.Timeout, time.Second))
		conn, err := dial(attempt, w.addr, w.run.Request.method(), w.run.TLS, w.run.Timeout, w)
		cancel()
		if err == nil {
			return conn
		}
		now := w.run.now()
		for c, ok := w.take(ctx, now, now); ok; c, ok = w.take(ctx, now, now) {
			w.ended(c, now, outcome{errorKind: ErrConnection, detail: err.Error()})
			if w.run.Rate == 0 {
				break
			}
		}
		time.Sleep(redialPause)
	}
	return nil
}

func (w *worker) ended(c call, now time.Duration, o outcome) {
	w.run.tally.record(o, now-c.due, c.sent-c.due)
}

func (w *worker) notBegun(c call) { w.waiting = append(w.waiting, c) }
