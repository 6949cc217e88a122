// Package board is how replicas tell each other small things: a board of named notes that expire. Whatever a
// replica publishes about itself is a note under its own name: its report, which is also its heartbeat, and what its
// proxies want and hold of quotas. The package defines the board, and has the one for a process that is alone. It knows
// neither Redis nor what the notes say.
package board

import (
	"context"
	"errors"
	"time"
)

// MaxNotes is how many notes a board holds.
const MaxNotes = 256

// ErrFull refuses a note of a new name while the board holds [MaxNotes].
var ErrFull = errors.New("the board is full")

// Note is one item of a board.
type Note struct {
	Name string // not empty
	Body []byte
	TTL  time.Duration // how much longer it stays, so that no two clocks need agree
}

// Board holds notes. It is safe for concurrent use.
type Board interface {
	// Post adds a note, or replaces the one of its name.
	Post(ctx context.Context, note Note) error
	// Remove takes a note down, if it is there.
	Remove(ctx context.Context, name string) error
	// Read returns the notes that have not expired, in no order.
	Read(ctx context.Context) ([]Note, error)
	// Count returns how many notes have more than some time left, without reading them out. The answer may be a second
	// old, so all who count on one board must give the same time.
	Count(ctx context.Context, left time.Duration) (int, error)
	// Sum posts a note that is a number, and in the same step adds up the other notes. Of two who post at once, one
	// therefore learns of the other.
	Sum(ctx context.Context, name string, number uint64, ttl time.Duration) (others uint64, err error)
}
