package redisbackend

import (
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/redisbackend/redisconn"
	"envoy-rls/internal/redisbackend/script"
	"envoy-rls/internal/store"
)

// sender sends all that has queued up since it last looked, and never waits for more. A queue has several, so that one
// batch is prepared while Redis runs another.
type sender struct {
	*queue

	// These are used for one round trip after another.
	runs      []*scriptRun
	commands  []*redisconn.Command // of the runs that are in use
	byCounter map[limits.CounterID]*scriptRun
}

// scriptRun is the jobs that go in one script.
type scriptRun struct {
	redisconn.Command
	batch script.Batch
	jobs  []*job
}

func (s *sender) run() {
	s.byCounter = map[limits.CounterID]*scriptRun{}
	var taken []*job
	for {
		var status *redisconn.Status
		if taken, status = s.take(taken[:0]); status == nil {
			return
		}
		s.send(status, s.group(taken))
	}
}

// group makes one run of all jobs, but for those that must have a script for their counter alone.
func (s *sender) group(taken []*job) []*scriptRun {
	s.commands = s.commands[:0]
	clear(s.byCounter)
	sharded := s.shard.Topology().Sharded()
	acrossSlots := len(taken) > 1 && s.acrossSlots.Load()
	var all *scriptRun
	for _, j := range taken {
		var run *scriptRun
		if sharded && (j.declared || !acrossSlots) {
			counter := j.ops[0].Counter
			if s.byCounter[counter] == nil {
				s.byCounter[counter] = s.nextRun()
			}
			run = s.byCounter[counter]
		} else {
			if all == nil {
				all = s.nextRun()
				all.batch.AcrossSlots = sharded
			}
			run = all
		}
		run.batch.Full = run.batch.Full || j.full
		run.batch.Add(j.ops, j.others, j.results)
		run.jobs = append(run.jobs, j)
	}
	return s.runs[:len(s.commands)]
}

func (s *sender) nextRun() *scriptRun {
	if len(s.commands) == len(s.runs) {
		s.runs = append(s.runs, new(scriptRun))
	}
	run := s.runs[len(s.commands)]
	s.commands = append(s.commands, &run.Command)
	run.jobs = run.jobs[:0]
	run.batch.Reset()
	return run
}

// trip is when a batch was with Redis.
type trip struct {
	number uint64 // greater for one that was sent later
	sent   time.Time
	took   time.Duration
}

func (b *Backend) startTrip() trip { return trip{number: b.trips.Add(1), sent: time.Now()} }

func (s *sender) send(status *redisconn.Status, runs []*scriptRun) {
	b, ops := s.backend, 0
	t := b.startTrip()
	for _, run := range runs {
		run.batch.Clock, run.batch.Virtual = b.clock.at(t.sent), b.virtualTime
		if b.virtualTime {
			run.batch.Clock = run.jobs[0].now
		}
		run.Command = redisconn.Command{Args: run.batch.AppendArgs(run.Args[:0], b.prefix), Script: run.batch.Script().Source}
		ops += run.batch.Len()
	}
	replied := s.shard.Exchange(status, s.commands)
	if replied {
		t.took = time.Since(t.sent)
		b.observer.RoundTrip(ops, t.took)
	}
	s.returned(t.sent.Add(t.took), t.took)
	for i, run := range runs {
		if run.Fate != redisconn.Detoured {
			s.finish(run, t)
			continue
		}
		runs[i] = new(scriptRun) // This one is in use past the next round trip.
		b.tasks.Go(func() { s.detour(run) })
	}
}

func (s *sender) detour(run *scriptRun) {
	t := s.backend.startTrip()
	s.shard.Detour(&run.Command)
	t.took = time.Since(t.sent)
	s.finish(run, t)
}

func (s *sender) finish(run *scriptRun, t trip) {
	switch run.Fate {
	case redisconn.Answered:
		s.resolve(run, t)
	case redisconn.Deferred:
		for _, j := range run.jobs {
			s.backend.route(j)
		}
	case redisconn.Refused, redisconn.Detoured:
		if run.Reply != nil && redisconn.IsFull(run.Reply.Err()) && !run.batch.Full {
			s.retryAsFull(run)
		} else {
			finishAll(run.jobs, store.ErrLate)
		}
	case redisconn.Unanswered:
		finishAll(run.jobs, failure(run, store.ErrLate))
	case redisconn.Lost:
		finishAll(run.jobs, failure(run, store.ErrDown))
	}
}

func failure(run *scriptRun, cause error) error {
	if run.MayHaveRun() {
		return &store.UnansweredError{Cause: cause}
	}
	return cause
}

// retryAsFull sends jobs again, in a script that goes on counting the counters that Redis has.
func (s *sender) retryAsFull(run *scriptRun) {
	for _, j := range run.jobs {
		j.full, j.declared = true, true
		s.backend.route(j)
	}
}

func (s *sender) resolve(run *scriptRun, t trip) {
	b := s.backend
	reply, _ := run.Reply.Text() // Resolve rejects the empty one.
	notes, err := run.batch.Resolve(reply)
	if err != nil {
		b.observer.Error(otherError)
		b.log.Error("Redis refused a batch", zap.String("addr", s.shard.Addr()), zap.Error(err))
		finishAll(run.jobs, &store.UnansweredError{Cause: store.ErrLate})
		return
	}
	var skew time.Duration
	if !b.virtualTime {
		skew = b.clock.heard(run.batch.Now(), t.sent, t.took)
	}
	run.batch.Stamp(t.number, skew)
	s.heed(notes)
	for i, j := range run.jobs {
		switch {
		case !run.batch.Undone(i):
			j.finish(nil)
		case run.batch.AcrossSlots: // Declaring the key makes the node say where it has gone.
			j.declared = true
			b.route(j)
		case oneCounter(j.ops): // It is new, and Redis is full.
			j.finish(store.ErrLate)
		default:
			j.finish(store.ErrSplit)
		}
	}
}

func (s *sender) heed(notes script.Notes) {
	b := s.backend
	if notes&script.NoTime != 0 {
		b.clock.need()
	}
	if notes&script.WholeLogs != 0 && !b.wholeLogs.Swap(true) {
		b.log.Warn("Redis's ACL does not let this service work on a sliding log in place, so each call copies its log whole. " +
			"If logs are long, add +getrange +setrange +strlen")
	}
}
