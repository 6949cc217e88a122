package redisbackend

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"envoy-rls/internal/redisbackend/redisconn"
	"envoy-rls/internal/store"
)

const (
	// queueOps is the length from which a queue refuses jobs.
	queueOps = 16_384
	// gatherOps is the length up to which a sender lets calls join its batch. They take a core less than a millisecond.
	gatherOps = 64
)

// queue is the jobs that wait for one shard. They are sent while it is up, wait while it is being probed, fail when it is
// down or late, and move to other queues when it is retired.
type queue struct {
	backend *Backend
	shard   *redisconn.Shard

	acrossSlots atomic.Bool // see probeAcrossSlots

	mu      sync.Mutex
	changed sync.Cond // there is work to take, or the shard has another status
	jobs    []*job
	ops     int
	pace    pace
	senders int
	timing  bool // a sender is waiting for the next batch's turn
}

func (b *Backend) startQueue(shard *redisconn.Shard) {
	q := &queue{backend: b, shard: shard, senders: nearSenders}
	q.changed.L = &q.mu
	b.queues.Store(shard, q)
	b.tasks.Go(q.followShard)
	for range nearSenders {
		b.tasks.Go((&sender{queue: q}).run)
	}
}

// followShard does what each of the shard's statuses asks for, until the last.
func (q *queue) followShard() {
	for {
		q.mu.Lock()
		status := q.shard.Status()
		var stranded []*job
		switch status.Health {
		case redisconn.Down, redisconn.Late, redisconn.Retired:
			stranded, q.jobs, q.ops = q.jobs, nil, 0
		case redisconn.Probing, redisconn.Up:
		}
		q.changed.Broadcast()
		q.mu.Unlock()

		if status.Health == redisconn.Retired {
			q.backend.queues.Delete(q.shard)
			for _, j := range stranded {
				q.backend.route(j)
			}
			return
		}
		if status.Health == redisconn.Late {
			finishAll(stranded, store.ErrLate)
		} else {
			finishAll(stranded, store.ErrDown)
		}
		switch b := q.backend; {
		case status.Health == redisconn.Down, status.Health == redisconn.Probing: // It may come back as another server.
			q.acrossSlots.Store(false)
		case status.Health == redisconn.Up && q.shard.Topology() == redisconn.Cluster && !b.oneSlot && !q.acrossSlots.Load():
			b.tasks.Go(func() { q.probeAcrossSlots(status) })
		}
		<-status.Ended()
	}
}

// add takes the job, unless the shard is retired.
func (q *queue) add(j *job) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch health := q.shard.Status().Health; {
	case health == redisconn.Retired:
		return false
	case health == redisconn.Down:
		j.finish(store.ErrDown)
	case j.tooLate(j.due.start, q.pace.roundTrip(j.due.start)), health == redisconn.Late:
		j.finish(store.ErrLate)
	case q.ops >= queueOps, q.behind(j):
		q.backend.observer.Error(queueFull)
		j.finish(store.ErrLate)
	default:
		q.jobs, q.ops = append(q.jobs, j), q.ops+len(j.ops)
		if len(q.jobs) == 1 {
			q.changed.Signal()
		}
	}
	return true
}

// behind reports whether the queue is not keeping up, so that the job had better be answered at once. Its first job has
// then used half of the time that a round trip leaves it. Waiting longer would get no more done, and would send jobs with
// no time to spare.
func (q *queue) behind(j *job) bool {
	if len(q.jobs) == 0 || j.outlivesCaller() || q.pace.inFlight == 0 {
		return false
	}
	first, now := q.jobs[0].due, j.due.start
	return now.Sub(first.start) > (j.due.wait-q.pace.roundTrip(now))/2
}

// take waits for work and for its turn, and appends a batch to js. It returns the status to send it under, or nil once
// the shard is retired. The sender must then call returned.
func (q *queue) take(js []*job) ([]*job, *redisconn.Status) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for gathered := false; ; {
		status, now := q.shard.Status(), time.Now()
		switch turn := q.pace.untilNext(now); {
		case status.Health == redisconn.Retired:
			return nil, nil
		case status.Health != redisconn.Up, len(q.jobs) == 0, q.pace.inFlight >= q.pace.senders(), turn > 0 && q.timing:
			q.changed.Wait()
			gathered = false
		case turn > 0:
			q.timing = true
			q.unlocked(func() { time.Sleep(turn) })
			q.timing = false
		case !gathered: // Calls that are ready to run join this batch. With none, this costs nothing.
			had := q.ops
			q.unlocked(runtime.Gosched)
			gathered = q.ops <= had || q.ops >= gatherOps
		default:
			if js = q.dequeue(js, now); len(js) > 0 {
				q.pace.sent(now)
				q.handOver()
				return js, status
			}
		}
	}
}

func (q *queue) unlocked(wait func()) {
	q.mu.Unlock()
	defer q.mu.Lock()
	wait()
}

// handOver sees to it that there is a sender for the next batch, if one may be sent before any returns.
func (q *queue) handOver() {
	if q.pace.inFlight == q.senders && q.senders < q.pace.senders() {
		q.senders++
		q.backend.tasks.Go((&sender{queue: q}).run)
	} else if len(q.jobs) > 0 {
		q.changed.Signal()
	}
}

// returned ends the round trip of a batch, which took 0 if there was no reply.
func (q *queue) returned(now time.Time, took time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pace.returned(now, took)
}

func (q *queue) dequeue(js []*job, now time.Time) []*job {
	size, reply, taken := batchSize{wholeLogs: q.backend.wholeLogs.Load()}, q.pace.roundTrip(now), 0
	for _, j := range q.jobs {
		tooLate := j.tooLate(now, reply)
		if !tooLate && !size.add(j.ops) && len(js) > 0 {
			break
		}
		taken++
		q.ops -= len(j.ops)
		if tooLate || !j.dispatch() {
			j.finish(store.ErrLate)
		} else {
			js = append(js, j)
		}
	}
	q.jobs = slices.Delete(q.jobs, 0, taken)
	return js
}
