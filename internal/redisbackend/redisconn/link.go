package redisconn

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
	"go.uber.org/zap"
)

// maxIdle is shorter than the time after which load balancers and managed services drop a quiet connection. A batch
// sent on one that was dropped without a word would be lost.
const maxIdle = 30 * time.Second

// link is a pool of connections to one server, each opened when it is first needed. It never sends a command twice.
//
// A link whose dial has failed is replaced rather than used again: go-redis would wait a second between dials.
type link struct {
	*redis.Client

	options *Options
	abort   context.CancelFunc // ends its dials

	wait     atomic.Int64              // a time.Duration: how long a dial, a read or a write may get nowhere
	lastByte atomic.Pointer[time.Time] // when any connection last received something
	tlsName  atomic.Int32              // which of [Options.serverNames] the server's certificate last had
	silence  silence
}

// node is a server to connect to, and how long to wait for it.
type node struct {
	addr     string
	sentinel bool
	wait     time.Duration
}

// links makes links, and closes them all in the end.
type links struct {
	options *Options

	mu     sync.Mutex
	open   map[*link]bool
	shared map[node]*link
	closed bool
}

func newLinks(options *Options) *links {
	return &links{options: options, open: map[*link]bool{}, shared: map[node]*link{}}
}

// create returns a link for the caller alone.
func (ls *links) create(n node) *link {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.createLocked(n)
}

func (ls *links) createLocked(n node) *link {
	l := newLink(ls.options, n)
	if ls.closed {
		l.hangUp() // Every command now fails.
	} else {
		ls.open[l] = true
	}
	return l
}

// borrow calls use with a link that is kept for occasional commands to n.
func (ls *links) borrow(n node, use func(*link) error) error {
	ls.mu.Lock()
	if ls.shared[n] == nil {
		ls.shared[n] = ls.createLocked(n)
	}
	l := ls.shared[n]
	ls.mu.Unlock()

	err := use(l)
	if dialFailed(err) {
		ls.mu.Lock()
		if ls.shared[n] == l {
			delete(ls.shared, n)
		}
		ls.mu.Unlock()
		ls.close(l)
	}
	return err
}

// close interrupts the link's commands.
func (ls *links) close(l *link) {
	ls.mu.Lock()
	delete(ls.open, l)
	ls.mu.Unlock()
	l.hangUp()
}

func (ls *links) closeAll() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.closed = true
	for l := range ls.open {
		l.hangUp()
	}
}

func newLink(options *Options, n node) *link {
	alive, abort := context.WithCancel(context.Background())
	l := &link{options: options, abort: abort, silence: newSilence()}
	l.wait.Store(int64(n.wait))
	l.lastByte.Store(new(time.Time))

	const never = -2 // go-redis sets no deadline: each connection keeps its own time.
	target := &options.Target
	settings := &redis.Options{
		Addr: n.addr, Dialer: l.dialer(alive),
		Protocol: 2, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},

		MaxRetries: -1, DialerRetries: 1,
		DialTimeout: never, ReadTimeout: never, WriteTimeout: never, PoolTimeout: options.Timeout,
		PoolSize: Exchanges + commandsPerShard, PipelinePoolSize: -1, ConnMaxIdleTime: maxIdle,
		ConnMaxLifetime: options.ConnectionAge, ConnMaxLifetimeJitter: options.ConnectionAge / 10,
	}
	if n.sentinel {
		settings.Username, settings.Password = target.SentinelUsername, target.SentinelPassword
	} else {
		settings.DB = target.DB
		settings.CredentialsProviderContext = func(context.Context) (string, string, error) { return options.credentials() }
	}
	l.Client = redis.NewClient(settings)
	l.AddHook(loginHook{})
	return l
}

func (l *link) hangUp() {
	l.abort()
	_ = l.Close() // It fails only if closed already.
}

// loginHook answers HELLO in the server's place, so that go-redis logs in with AUTH: twemproxy hangs up on HELLO. And it
// marks an error during the login as one that came before the caller's command was sent.
type loginHook struct{}

func (loginHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (loginHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "hello" {
			return replyError("ERR HELLO is not sent")
		}
		return markLogin(cmd, next(ctx, cmd))
	}
}

func (loginHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error { return markLogin(cmds[0], next(ctx, cmds)) }
}

func markLogin(cmd redis.Cmder, err error) error {
	if err != nil && !isReply(err) && (cmd.Name() == "auth" || cmd.Name() == "select") {
		return unsentError{err}
	}
	return err
}

// libraryLog takes go-redis's messages. They repeat errors that are reported anyway, so they are debug lines.
type libraryLog struct{ log *zap.Logger }

func (l libraryLog) Printf(_ context.Context, format string, args ...any) {
	l.log.Debug("go-redis", zap.String("message", fmt.Sprintf(format, args...)))
}
