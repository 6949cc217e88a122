package redisbackend

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"envoy-rls/internal/limits"
)

// pooledChecks is the size of the largest job that is used again.
const pooledChecks = 64

// job is a copy of some checks on its way through a shard. The copy lets a caller leave while Redis still works.
//
// The caller and the backend each let go of a job once. Whichever does so second finds that it is settled, and puts
// it back in the pool.
type job struct {
	storage []limits.Check
	checks  []*limits.Check // point into storage
	undoes  bool            // it takes a charge back, so it is sent even if nobody waits
	err     error

	shard   atomic.Pointer[shard] // where it last queued
	settled atomic.Bool
	done    chan struct{}
	timer   *time.Timer
}

var jobs = sync.Pool{New: func() any {
	j := &job{done: make(chan struct{}, 1), timer: time.NewTimer(time.Hour)}
	j.timer.Stop()
	return j
}}

// submit sends a copy of checks on its way. The caller must call await.
func (b *Backend) submit(checks []*limits.Check, due deadline) *job {
	j := jobs.Get().(*job)
	j.storage, j.checks = slices.Grow(j.storage[:0], len(checks)), j.checks[:0]
	for i, c := range checks {
		j.storage = append(j.storage, limits.Check{Counter: c.Counter, Terms: c.Terms})
		j.checks = append(j.checks, &j.storage[i])
	}
	j.undoes = checks[0].Action == limits.Refund && checks[0].Mark != 0
	if due.left() <= 0 && !j.undoes {
		j.finish(b.layout.Load().expired(b.options.Prefix, checks[0].Counter))
	} else {
		b.route(j)
	}
	return j
}

// await gives checks the job's results, or an error.
func (j *job) await(checks []*limits.Check, due deadline) {
	j.timer.Reset(due.left())
	select {
	case <-j.done:
		j.timer.Stop()
	case <-j.timer.C:
		s := j.shard.Load() // Once settled, j is no longer ours to read.
		if !j.settled.Swap(true) {
			fail(checks, s.blame(due))
			return
		}
		<-j.done
	}
	if j.err != nil {
		fail(checks, j.err)
	} else {
		for i, c := range checks {
			c.Result, c.Err = j.storage[i].Result, nil
		}
	}
	j.recycle()
}

// finish is the backend's last use of the job.
func (j *job) finish(err error) {
	j.err = err
	if j.settled.Swap(true) {
		j.recycle()
	} else {
		j.done <- struct{}{}
	}
}

// abandoned reports whether an unfinished job has been answered by a failure mode, and so must not be sent.
func (j *job) abandoned() bool { return j.settled.Load() && !j.undoes }

func (j *job) recycle() {
	if cap(j.storage) <= pooledChecks {
		j.settled.Store(false)
		j.shard.Store(nil)
		jobs.Put(j)
	}
}

func finishAll(js []*job, err error) {
	for _, j := range js {
		j.finish(err)
	}
}
