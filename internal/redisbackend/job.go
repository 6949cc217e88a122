package redisbackend

import (
	"errors"
	"slices"
	"sync"
	"time"

	"envoy-rls/internal/redisbackend/script"
	"envoy-rls/internal/store"
)

// pooledOps is the size of the largest job that is used again.
const pooledOps = 64

// job is a copy of a request, or of one counter's part of it, on its way through a shard. The copy lets a caller leave
// while Redis still works.
//
// The caller and the backend each let go of a job once. Whichever does so second puts it back in the pool.
type job struct {
	ops       []store.Op
	others    store.Tally
	now       time.Time
	positions []int // of its operations in the request; nil if it has them all
	due       deadline
	declared  bool // it must go in a script that declares its keys
	full      bool // Redis has refused it for lack of memory

	results []store.Result
	err     error

	mu                        sync.Mutex
	sent, finished, abandoned bool
	unanswered                []store.UnansweredError // of each operation, if the caller has left while it may yet run

	done    chan bool // gets true when the job has finished, and false at its deadline
	watched int       // its place among the alarm's jobs, counted from 1, under the alarm's lock
}

var jobs = sync.Pool{New: func() any { return &job{done: make(chan bool, 2)} }}

// newJob copies the request's operations at those positions, or with nil all of them.
func newJob(r *store.Request, positions []int, due deadline) *job {
	j := jobs.Get().(*job)
	j.ops, j.others, j.now, j.positions, j.due = j.ops[:0], r.Others, r.Now, positions, due
	j.declared, j.full, j.sent, j.finished, j.abandoned, j.unanswered = false, false, false, false, false, nil
	if positions == nil {
		j.ops = append(j.ops, r.Ops...)
	}
	for _, i := range positions {
		j.ops = append(j.ops, r.Ops[i])
	}
	for i := range j.ops { // Only a script that declares its keys is sure to find them together while their slot moves.
		j.declared = j.declared || script.HasSeveralKeys(&j.ops[i])
	}
	j.results = slices.Grow(j.results[:0], len(j.ops))[:len(j.ops)]
	return j
}

// await writes the job's results, or errors, to their places among the request's.
func (j *job) await(a *alarm, results []store.Result) {
	a.watch(j)
	finished := <-j.done
	rang := a.forget(j)
	if !finished && j.abandon(results) {
		return
	}
	if rang {
		<-j.done // Both have been sent.
	}
	for n := range j.ops {
		results[j.position(n)] = j.result(n)
	}
	j.recycle()
}

func (j *job) position(n int) int {
	if j.positions == nil {
		return n
	}
	return j.positions[n]
}

func (j *job) result(n int) store.Result {
	if j.err != nil {
		return store.Result{Err: j.err}
	}
	return j.results[n]
}

// abandon gives up waiting, unless the job has just finished.
func (j *job) abandon(results []store.Result) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.finished {
		return false
	}
	j.abandoned = true
	if j.sent || j.outlivesCaller() {
		j.unanswered = make([]store.UnansweredError, len(j.ops))
	}
	for n := range j.ops {
		results[j.position(n)] = store.Result{Err: store.ErrLate}
		if j.unanswered != nil {
			j.unanswered[n].Cause = store.ErrLate
			results[j.position(n)].Err = &j.unanswered[n]
		}
	}
	return true
}

// dispatch marks the job as sent, and reports whether it may be: its caller may have been told that it never will.
func (j *job) dispatch() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.sent = !j.abandoned || j.unanswered != nil
	return j.sent
}

// finish is the backend's last use of the job.
func (j *job) finish(err error) {
	j.mu.Lock()
	j.err, j.finished = err, true
	abandoned := j.abandoned
	j.mu.Unlock()
	if !abandoned {
		j.done <- true
		return
	}
	if _, unknown := errors.AsType[*store.UnansweredError](err); !unknown {
		for n := range j.unanswered {
			j.unanswered[n].Answer(j.result(n))
		}
	}
	j.recycle()
}

// tooLate reports whether a reply that takes so long would come after the job's caller has left, and a failure mode has
// answered in its place. The job must then not be sent.
func (j *job) tooLate(now time.Time, reply time.Duration) bool {
	return j.due.left(now) <= reply && !j.outlivesCaller()
}

// outlivesCaller is true of what a call that has been refused still does, such as start a cooldown or take a charge back.
func (j *job) outlivesCaller() bool { return j.others.Refused }

func (j *job) recycle() {
	if cap(j.ops) <= pooledOps {
		jobs.Put(j)
	}
}

func finishAll(js []*job, err error) {
	for _, j := range js {
		j.finish(err)
	}
}
