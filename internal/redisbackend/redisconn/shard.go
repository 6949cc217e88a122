package redisconn

import (
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

const (
	// Exchanges is how many calls of [Shard.Exchange] a shard has connections for. Each is opened when first needed.
	Exchanges = 32
	// commandsPerShard is how many commands may be in flight through [Deployment.Command].
	commandsPerShard = 4
)

// Health is the state of a shard.
//
//	Probing ──▶ Up        a probe passes
//	Up ──▶ Late           it has owed a reply for longer than [Options.Timeout]
//	Late ──▶ Up           any reply comes, a probe's included
//	Up ──▶ Probing        it has become a replica, or is not the kind of server that it seemed
//	any ──▶ Down          it refuses a connection or a login, or says that it cannot serve; or it has been silent for
//	                      [Options.DownAfter], and a probe begun after that goes unanswered too
//	Down ──▶ Up           a probe passes
//	any ──▶ Retired       the layout no longer has it
//
// Clients can make Redis or this process slow, and a shard that is down switches some limits off. So nothing that load
// can cause leads further than Late.
type Health uint8

// The states.
const (
	Probing Health = iota // work should wait for the probe that will decide
	Up
	Late    // work should fail at once, unless it is worth doing afterwards
	Down    // work should fail at once
	Retired // work should look for its shard in the new layout
)

// Status is a shard's state for as long as that lasts. It never changes.
type Status struct {
	Health Health
	Since  time.Time
	Err    error // why it is Down

	link  *link // while Up or Late
	ended chan struct{}
}

// Ended is closed when the shard has another status.
func (s *Status) Ended() <-chan struct{} { return s.ended }

// Shard is one primary, or a whole proxy.
type Shard struct {
	deployment *Deployment
	addr       string
	topology   Topology

	unreachable unreachable // behind a proxy

	commands chan struct{} // a semaphore
	detours  atomic.Int32
	triage   triage // of a proxy
	probing  atomic.Bool
	fullAt   atomic.Int64             // when it last refused a write for lack of memory, in Unix nanoseconds
	eviction atomic.Pointer[Eviction] // nil until it has been asked

	changing sync.Mutex
	status   atomic.Pointer[Status]
	doubted  time.Time // when its topology last was
}

func (d *Deployment) newShard(addr string, topology Topology) *Shard {
	s := &Shard{deployment: d, addr: addr, topology: topology, commands: make(chan struct{}, commandsPerShard)}
	s.triage.lasts = d.options.DownAfter + d.options.lateAfter()
	s.status.Store(&Status{Health: Probing, Since: time.Now(), ended: make(chan struct{})})
	d.user.ShardAdded(s)
	return s
}

// Addr returns the shard's address.
func (s *Shard) Addr() string { return s.addr }

// Topology returns the kind of deployment that the shard is a part of.
func (s *Shard) Topology() Topology { return s.topology }

// Status returns the current status.
func (s *Shard) Status() *Status { return s.status.Load() }

// Each change below names the link that its evidence is about, which is nil while the shard has none. News of an earlier
// link is stale.

// setUp is for a fresh link that has passed a probe. It reports whether the shard took it.
func (s *Shard) setUp(old, fresh *link) bool {
	s.changing.Lock()
	defer s.changing.Unlock()
	d, status := s.deployment, s.Status()
	switch {
	case status.Health == Retired || status.link != old:
		return false
	case status.Health == Up: // It only lost a connection.
		old.silence.hear()
		return false
	case status.Health == Late: // The old connections may lead nowhere.
		d.log.Info("Redis answers again, on a new connection", zap.String("addr", s.addr))
	default:
		d.log.Info("Redis is up", zap.String("addr", s.addr), zap.Stringer("topology", s.topology))
	}
	wait := max(d.options.Timeout, d.options.DownAfter)
	if s.topology == Proxy { // One hung server must not keep a connection for long.
		wait = d.options.lateAfter()
	}
	fresh.wait.Store(int64(wait))
	s.enter(Status{Health: Up, link: fresh})
	d.tasks.Go(func() { s.watch(fresh) })
	d.tasks.Go(func() { s.followEviction(fresh) })
	return true
}

// setLate is for a silence that began at since.
func (s *Shard) setLate(l *link, since time.Time) {
	s.changing.Lock()
	defer s.changing.Unlock()
	if status := s.Status(); status.link != l || status.Health != Up {
		return
	}
	// In this order, a reply either is seen here or finds the shard late.
	if s.enter(Status{Health: Late, link: l}); !l.silence.start().Equal(since) {
		s.enter(Status{Health: Up, link: l})
		return
	}
	s.deployment.observer.Error(string(faultTimeout))
	s.deployment.log.Warn("Redis is late. Each replica enforces its share of the limits", zap.String("addr", s.addr))
}

// hear is for any reply.
func (s *Shard) hear(l *link) {
	if l.silence.hear(); s.Status().Health != Late {
		return
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	if status := s.Status(); status.link == l && status.Health == Late {
		s.deployment.log.Info("Redis answers again", zap.String("addr", s.addr), zap.Duration("late", time.Since(status.Since)))
		s.enter(Status{Health: Up, link: l})
	}
}

func (s *Shard) setDown(l *link, err error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	old := s.Status()
	if old.Health == Retired || old.link != l {
		return
	}
	if old.Health != Down || classify(old.Err) != classify(err) {
		s.deployment.logDown(s.addr, err)
	}
	s.enter(Status{Health: Down, Err: err})
}

// setProbing is for a primary that has become a replica.
func (s *Shard) setProbing(l *link) {
	s.changing.Lock()
	defer s.changing.Unlock()
	if s.Status().link == l {
		s.enter(Status{Health: Probing})
	}
}

// doubt is for an error that a shard of this topology should not give. If the topology was a guess, it has the server
// identified again, and reports that the command may wait for that. A proxy may really pass such errors on, so it is
// not doubted again at once.
func (s *Shard) doubt(l *link, f fault) bool {
	s.changing.Lock()
	defer s.changing.Unlock()
	switch d := s.deployment; {
	case d.options.Target.Topology != Single:
		return false
	case s.Status().link != l:
		return true
	case time.Since(s.doubted) < d.options.DownAfter:
		return false
	default:
		s.doubted = time.Now()
		d.redirected.Store(f == faultRedirect)
		s.enter(Status{Health: Probing})
		return true
	}
}

func (s *Shard) retire() {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.enter(Status{Health: Retired})
}

func (s *Shard) enter(next Status) {
	d, old := s.deployment, s.Status()
	next.Since, next.ended = old.Since, make(chan struct{})
	if next.Health != old.Health {
		next.Since = time.Now()
		defer d.wakeSupervisor()
	}
	s.status.Store(&next)
	close(old.ended)
	if old.link != nil && old.link != next.link {
		d.tasks.Go(func() {
			if old.Health != Late {
				d.pause(d.options.Timeout) // Its other connections may still have replies coming.
			}
			d.links.close(old.link)
		})
	}
}
