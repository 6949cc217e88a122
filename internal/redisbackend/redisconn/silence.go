package redisconn

import (
	"sync"
	"time"
)

// secondLook is how long a reply that is already in the socket gets to be read, as after a pause of this process.
const secondLook = 5 * time.Millisecond

// silence is how long a server has owed a reply and given none. It starts with a command, so an idle server is not
// silent, and only a reply ends it, so a command that has timed out or lost its connection is still owed.
type silence struct {
	started chan struct{} // signalled when one starts
	broken  chan struct{} // signalled when a connection is lost

	mu      sync.Mutex
	waiting int
	since   time.Time
}

func newSilence() silence {
	return silence{started: make(chan struct{}, 1), broken: make(chan struct{}, 1)}
}

// ask notes that a reply is owed. A call of settle must follow.
func (s *silence) ask() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting++; s.since.IsZero() {
		s.since = time.Now()
		signal(s.started)
	}
}

func (s *silence) settle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting--
}

// hear notes a reply. The wait for any others starts again.
func (s *silence) hear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.since = (time.Time{}); s.waiting > 0 {
		s.since = time.Now()
	}
}

// start returns when the silence began, or the zero time if there is none.
func (s *silence) start() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.since
}

// untilLate returns how much longer a silence may last. A handshake, or a long reply that is on its way, extends that.
func (l *link) untilLate(since time.Time) time.Duration {
	late := l.options.lateAfter()
	return min(max(time.Until(since), time.Until(*l.lastByte.Load()), -late)+late, time.Until(since.Add(l.options.DownAfter)))
}

// watch makes the shard late when its link has been silent for too long, and has it probed then and when a connection
// is lost. It returns when the shard has no more use for the link.
func (s *Shard) watch(l *link) {
	var suspected time.Time // the start of a silence that is getting a second look
	var broken time.Time    // and of one in which a connection was lost
	for status := s.Status(); status.link == l; status = s.Status() {
		var (
			started <-chan struct{}
			timer   <-chan time.Time
		)
		since := l.silence.start()
		switch left := l.untilLate(since); {
		case since.IsZero():
			started = l.silence.started
		case left > 0 && since.Equal(broken): // A server that is dying may cut off a probe too, which proves nothing.
			s.startProbe()
			timer = time.After(min(left, probeInterval))
		case left > 0:
			timer = time.After(left)
		case !since.Equal(suspected):
			suspected, timer = since, time.After(secondLook)
		default:
			s.setLate(l, since)
			s.startProbe()
			timer = time.After(probeInterval)
		}
		select {
		case <-started:
		case <-timer:
		case <-status.Ended():
		case <-l.silence.broken:
			broken = l.silence.start()
			s.startProbe()
		}
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
