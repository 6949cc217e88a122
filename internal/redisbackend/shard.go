package redisbackend

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"envoy-rls/internal/limits"
)

const (
	sendersPerShard  = 2 // so that one batch is prepared while Redis runs the other
	commandsPerShard = 4 // in flight through [Backend.Do]

	queueChecks = 16_384 // a queue refuses jobs from here
)

// shard is one primary, or a whole proxy, with the jobs that wait for it. It is in one of three states:
//
//   - up, if it has a client;
//   - down, if it has an error: jobs fail at once;
//   - pending, if it has neither: jobs wait for the probe that will decide.
type shard struct {
	backend  *Backend
	addr     string
	topology Topology

	commands  chan struct{} // a semaphore
	probing   atomic.Bool
	lastReply atomic.Pointer[time.Time]

	mu       sync.Mutex
	changed  sync.Cond // there is work to take, or the state is new
	client   *redis.Client
	err      error
	since    time.Time // of the state
	eviction string    // the policy, if it can drop counters
	retired  bool
	queue    []*job
	queued   int // checks
}

// startShard returns a pending shard.
func (b *Backend) startShard(addr string, topology Topology) *shard {
	s := &shard{
		backend: b, addr: addr, topology: topology,
		commands: make(chan struct{}, commandsPerShard), since: time.Now(),
	}
	s.changed.L = &s.mu
	s.lastReply.Store(new(time.Time))
	for range sendersPerShard {
		b.tasks.Go((&sender{shard: s}).run)
	}
	return s
}

// enqueue takes the job, unless the shard is retired.
func (s *shard) enqueue(j *job) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.retired:
		return false
	case s.err != nil:
		j.finish(limits.ErrDown)
	case s.queued >= queueChecks:
		s.backend.observer.Error(string(faultQueueFull))
		j.finish(limits.ErrLate)
	default:
		j.shard.Store(s)
		s.queue, s.queued = append(s.queue, j), s.queued+len(j.checks)
		if len(s.queue) == 1 {
			s.changed.Broadcast()
		}
	}
	return true
}

// take waits for work, and appends a batch of it to js. The client is nil once the shard is retired.
func (s *shard) take(js []*job) ([]*job, *redis.Client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(js) == 0 {
		for !s.retired && (s.client == nil || len(s.queue) == 0) {
			s.changed.Wait()
		}
		if s.retired {
			return nil, nil
		}
		// Calls that are ready to run join this batch. With none, this costs nothing.
		s.mu.Unlock()
		runtime.Gosched()
		s.mu.Lock()
		if s.client != nil {
			js = s.dequeue(js)
		}
	}
	return js, s.client
}

func (s *shard) dequeue(js []*job) []*job {
	var size batchSize
	taken := 0
	for _, j := range s.queue {
		abandoned := j.abandoned()
		if !abandoned && !size.add(j.checks) && len(js) > 0 {
			break
		}
		taken, s.queued = taken+1, s.queued-len(j.checks)
		if abandoned {
			j.finish(limits.ErrLate)
		} else {
			js = append(js, j)
		}
	}
	s.queue = slices.Delete(s.queue, 0, taken)
	return js
}

// blame gives the error for a call whose time ran out.
func (s *shard) blame(due deadline) error {
	if due.full && s.lastReply.Load().Before(due.start) {
		return limits.ErrDown
	}
	return limits.ErrLate
}

// connection waits while the shard is pending, and returns its client, or why it is down. A retired shard has neither.
func (s *shard) connection() (*redis.Client, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.client == nil && s.err == nil && !s.retired {
		s.changed.Wait()
	}
	return s.client, s.err
}

// setUp puts a client that has passed a probe to work.
func (s *shard) setUp(client *redis.Client, eviction string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.retired {
		s.backend.clients.close(client)
		return
	}
	log := s.backend.log.With(zap.String("addr", s.addr))
	log.Info("Redis is up", zap.Stringer("topology", s.topology))
	if eviction != "" && eviction != s.eviction {
		log.Warn("Redis may evict counters when its memory is full, which resets their limits: set maxmemory-policy noeviction",
			zap.String("policy", eviction))
	}
	s.eviction = eviction
	s.enter(client, nil)
}

// setDown records an error that came through client, which is nil for a probe's. News from an earlier client is stale.
func (s *shard) setDown(client *redis.Client, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.retired || s.client != client:
		return
	case s.err == nil || classify(s.err) != classify(err):
		s.backend.logDown(s.addr, err)
	}
	if s.err != nil {
		s.err = err
		return
	}
	s.enter(nil, err)
	finishAll(s.drain(), limits.ErrDown)
}

// setPending is for a primary that has become a replica. Its successor is probably known, so jobs wait to hear of it.
func (s *shard) setPending(client *redis.Client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client == client {
		s.enter(nil, nil)
	}
}

// retire stops a shard that is not in the current layout, and hands its jobs to those that are.
func (s *shard) retire() {
	s.mu.Lock()
	s.retired = true
	s.enter(nil, nil)
	waiting := s.drain()
	s.mu.Unlock()
	for _, j := range waiting {
		s.backend.route(j)
	}
}

func (s *shard) enter(client *redis.Client, err error) {
	if b, old := s.backend, s.client; old != nil {
		b.tasks.Go(func() {
			b.pause(b.options.Timeout) // Its other connections may still have replies coming.
			b.clients.close(old)
		})
	}
	s.client, s.err, s.since = client, err, time.Now()
	s.changed.Broadcast()
	s.backend.wakeSupervisor()
}

func (s *shard) drain() (waiting []*job) {
	waiting, s.queue, s.queued = s.queue, nil, 0
	return waiting
}
