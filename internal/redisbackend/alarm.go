package redisbackend

import (
	"sync"
	"time"
)

// alarmSlack is how early a job may be woken, so that many deadlines in a row do not each cost a look at all jobs.
const alarmSlack = 250 * time.Microsecond

// alarm wakes the callers whose deadline has come. Nearly all are answered long before that, so one timer serves them all:
// a timer for each would cost a twentieth of a call.
type alarm struct {
	mu    sync.Mutex
	jobs  []*job
	timer *time.Timer
	at    time.Time // when the timer fires, or zero
}

// watch has false sent on the job's done at its deadline.
func (a *alarm) watch(j *job) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.jobs = append(a.jobs, j)
	j.watched = len(a.jobs)
	a.ringBy(j.due.end())
}

// forget ends the watch, and reports whether the alarm had rung for the job.
func (a *alarm) forget(j *job) (rang bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if j.watched == 0 {
		return true
	}
	a.remove(j)
	return false
}

func (a *alarm) remove(j *job) {
	end := len(a.jobs) - 1
	last := a.jobs[end]
	a.jobs[j.watched-1], last.watched = last, j.watched
	a.jobs[end], a.jobs, j.watched = nil, a.jobs[:end], 0
}

func (a *alarm) ringBy(at time.Time) {
	if !a.at.IsZero() && !at.Before(a.at) {
		return
	}
	a.at = at
	if a.timer == nil {
		a.timer = time.AfterFunc(time.Until(at), a.ring)
	} else {
		a.timer.Reset(time.Until(at))
	}
}

func (a *alarm) ring() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.at = time.Time{}
	now := time.Now()
	for i := len(a.jobs) - 1; i >= 0; i-- {
		if j := a.jobs[i]; j.due.left(now) <= alarmSlack {
			a.remove(j)
			j.done <- false
		}
	}
	for _, j := range a.jobs {
		a.ringBy(j.due.end())
	}
}
