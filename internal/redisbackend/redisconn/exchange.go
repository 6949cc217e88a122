package redisconn

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"
)

// Command is one command for [Shard.Exchange], and what came of it.
type Command struct {
	Args   []any
	Script string // for an EVALSHA, the source to send if Redis lacks it

	Reply *redis.Cmd
	Fate  Fate

	key      string // if it is not a script's first
	redirect string // the node that Cluster sent it on to, if it did
	asking   bool
	sent     time.Time
	inDoubt  bool // its reply is a proxy's error, which leaves open whether the server ran it
}

// MayHaveRun reports whether a command that is [Lost] or [Unanswered] can have reached its server and been run.
func (c *Command) MayHaveRun() bool {
	err := c.Reply.Err()
	if isReply(err) {
		return c.inDoubt
	}
	return !unsent(err) && !isAny(err, redis.ErrPoolTimeout, redis.ErrClosed)
}

// Fate is what became of a command.
type Fate uint8

// The fates.
const (
	Answered   Fate = iota // it ran, and Reply has its reply
	Refused                // its server is not down, but did not run it
	Deferred               // it did not run, and may be sent again to whichever shard then owns its key
	Lost                   // its server is down
	Unanswered             // no answer came, and its server is not known to be down
	Detoured               // it has not run, and could hold up others: [Shard.Detour] gives it another fate
)

// Exchange sends scripts in one round trip, over the connections of a status that is [Up], and sets the fate of each.
// It logs and counts their errors, and changes the shard's status if they show that it must. It waits for no other
// server than the shard's, and reports whether that one said anything.
//
// It can outlast [Options.Timeout]: a late reply is how a silence ends.
func (s *Shard) Exchange(status *Status, commands []*Command) (replied bool) {
	if commands = s.triage.divert(commands); len(commands) == 0 {
		return false
	}
	l := status.link
	l.silence.ask()
	send(l, commands)
	l.silence.settle()
	if replied = slices.ContainsFunc(commands, (*Command).replied); replied {
		s.hear(l)
	}
	for _, c := range commands {
		c.Fate = s.fateOf(l, c)
	}
	return replied
}

func (c *Command) replied() bool {
	err := c.Reply.Err()
	return err == nil || isReply(err) && !tooManyClients(err)
}

func (c *Command) ran() bool { return c.Reply.Err() == nil || errors.Is(c.Reply.Err(), redis.Nil) }

// fateOf judges a command that the shard itself was sent, and changes the shard's status if that is evidence about all
// of it.
func (s *Shard) fateOf(l *link, c *Command) Fate {
	if c.ran() {
		return Answered
	}
	if s.topology == Cluster && s.follow(c) {
		return Detoured
	}
	err := c.Reply.Err()
	f := classify(err)
	s.deployment.observer.Error(string(f))
	switch {
	case inconclusive(err), tooManyClients(err): // Its other connections may be working.
		return s.fateWithoutAnswer(l, c)
	case f == faultOutOfMemory, f == faultOther, f == faultForbidden && c.key != "": // An ACL may forbid only this command.
		return s.fateOfRefusal(c)
	case s.topology == Cluster && f == faultRedirect:
		return s.fateOfRefusal(c)
	case s.topology == Proxy && isReply(err) && f != faultLogin: // It speaks for one of the servers behind it, if it is a proxy.
		if (f == faultReadOnly || f == faultRedirect) && s.doubt(l, f) {
			return Deferred
		}
		return s.fateOfRefusal(c)
	case f == faultReadOnly, f == faultRedirect && s.doubt(l, f): // A replica refuses the first write, so nothing ran.
		s.setProbing(l)
		return Deferred
	default:
		s.setDown(l, err)
		return Lost
	}
}

func (s *Shard) fateWithoutAnswer(l *link, c *Command) Fate {
	if s.Status().Health == Down {
		return Lost
	}
	timedOut := classify(c.Reply.Err()) == faultTimeout
	if !timedOut {
		signal(l.silence.broken)
	}
	if s.topology == Proxy && (timedOut || s.Status().link != l) {
		s.triage.begin()
	}
	return Unanswered
}

// fateOfRefusal is for an error that says nothing about the shard's other keys.
func (s *Shard) fateOfRefusal(c *Command) Fate {
	message, fate, err := "Redis refused a batch", Refused, c.Reply.Err()
	if IsFull(err) {
		s.fullAt.Store(time.Now().UnixNano())
	}
	switch {
	case c.key != "": // Whoever sent it reads the error.
		return Refused
	case IsFull(err):
		message = "Redis is out of memory. It goes on counting the counters that it has, and each replica enforces its share of new ones"
	case s.topology == Proxy:
		message, fate = "The Redis proxy could not reach a counter", Lost
		if proxyGaveUp(err) {
			fate = Unanswered
		}
		c.inDoubt = !s.unreachable.explains(c, s.deployment.options.lateAfter())
	}
	s.deployment.log.Error(message, zap.String("addr", s.addr), zap.Error(err))
	return fate
}

// send sets the commands' replies. It sends again, once each, only those that cannot have run: the connection broke
// before they were written, or Redis lacked the script.
func send(l *link, commands []*Command) {
	now := time.Now()
	for _, c := range commands {
		c.sent = now
	}
	roundTrip(l, commands)
	if err := commands[0].Reply.Err(); err != nil && unsent(err) && inconclusive(err) && classify(err) != faultTimeout {
		roundTrip(l, commands)
	}
	var again []*Command
	for _, c := range commands {
		if err := c.Reply.Err(); err != nil && c.Script != "" && c.Args[0] != "eval" && redis.HasErrorPrefix(err, "NOSCRIPT") {
			c.Args[0], c.Args[1] = "eval", c.Script
			again = append(again, c)
		}
	}
	if again != nil {
		roundTrip(l, again)
	}
}

func roundTrip(l *link, commands []*Command) {
	ctx := context.Background()
	if c := commands[0]; len(commands) == 1 && !c.asking {
		c.Reply = l.Do(ctx, c.Args...)
		return
	}
	pipeline := l.Pipeline()
	for _, c := range commands {
		if c.asking {
			pipeline.Do(ctx, "asking")
		}
		c.Reply = pipeline.Do(ctx, c.Args...)
	}
	_, err := pipeline.Exec(ctx)
	for _, c := range commands {
		if c.Reply.Val() != nil { // When a connection fails, go-redis blames the commands that were answered too.
			c.Reply.SetErr(nil)
		} else if c.Reply.Err() == nil {
			c.Reply.SetErr(err)
		}
	}
}
