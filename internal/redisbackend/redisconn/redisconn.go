package redisconn

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// linesPerMinute bounds how often the log repeats one message.
const linesPerMinute = 10

// Deployment is this process's view of one Redis deployment. Its supervisor keeps a [Layout] of which [Shard] owns each
// key, and probes the shards that are not up. Callers find a key's shard in the layout and send commands to it, and what
// goes wrong with those changes the shard's state in turn.
//
// It is safe for concurrent use, and has connections only while [Deployment.Run] runs.
type Deployment struct {
	options  Options
	user     User
	log      *zap.Logger
	observer Observer
	links    *links

	evictionInterval time.Duration
	redirected       atomic.Bool // a server that was not taken for a Cluster node has answered as one

	layout     atomic.Pointer[Layout] // nil until the first search for Redis has ended
	discovered chan struct{}          // closed then
	wake       chan struct{}          // asks the supervisor for a round
	stopped    chan struct{}
	tasks      sync.WaitGroup
}

// User is what a [Deployment] needs to know of the program that uses it.
type User struct {
	// Probe returns a command that writes to key and needs all the rights that the program's work does. A shard is up
	// once it has run one.
	Probe func(key string) []any
	// ErrDown is wrapped in the error of a command whose shard is down, or that no shard is known for.
	ErrDown error
	// ErrLate is wrapped in the error of a command that got no answer from a shard that is not down.
	ErrLate error
	// ShardAdded hears of each shard before any layout has it.
	ShardAdded func(*Shard)
}

// New returns a deployment. It connects to nothing.
func New(options Options, user User) (*Deployment, error) {
	if len(options.Target.Addrs) == 0 {
		return nil, errors.New("no Redis address is given")
	}
	if _, _, err := options.storedCredentials(); err != nil {
		return nil, err
	}
	options.Timeout, options.DownAfter = cmp.Or(options.Timeout, DefaultTimeout), cmp.Or(options.DownAfter, DefaultDownAfter)
	d := &Deployment{
		options: options, user: user, evictionInterval: evictionInterval,
		observer: cmp.Or[Observer](options.Observer, noObserver{}),
		log: cmp.Or(options.Logger, zap.NewNop()).WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
			return zapcore.NewSamplerWithOptions(core, time.Minute, linesPerMinute, 0)
		})),
		discovered: make(chan struct{}),
		wake:       make(chan struct{}, 1),
		stopped:    make(chan struct{}),
	}
	d.links = newLinks(&d.options)
	return d, nil
}

// Run connects, and keeps connecting, until ctx ends. It then retires every shard and returns within about a second,
// whatever Redis does. It may be called once.
func (d *Deployment) Run(ctx context.Context) {
	redis.SetLogger(libraryLog{d.log})
	var supervising sync.WaitGroup
	supervising.Go((&supervisor{Deployment: d, started: time.Now()}).run)
	<-ctx.Done()
	close(d.stopped)
	d.links.closeAll()
	supervising.Wait()
	d.tasks.Wait()
}

// Options returns the options in force, with their defaults.
func (d *Deployment) Options() Options { return d.options }

// Logger returns the log, which repeats no message more than ten times a minute.
func (d *Deployment) Logger() *zap.Logger { return d.log }

// Layout returns the current layout, which is nil until [Deployment.Discovered] is closed.
func (d *Deployment) Layout() *Layout { return d.layout.Load() }

// Discovered is closed when the first search for Redis has ended, whatever it found.
func (d *Deployment) Discovered() <-chan struct{} { return d.discovered }

func (d *Deployment) wakeSupervisor() { signal(d.wake) }

// pause reports whether the whole time passed without the deployment stopping.
func (d *Deployment) pause(length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-d.stopped:
		return false
	}
}
