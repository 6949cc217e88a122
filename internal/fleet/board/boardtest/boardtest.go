// Package boardtest is the suite that every board must pass.
package boardtest

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/fleet/board"
)

// Run tests an empty board, and leaves it full of notes that last an hour.
func Run(t *testing.T, shared board.Board) {
	post := func(name, body string, ttl time.Duration) error {
		return shared.Post(t.Context(), board.Note{Name: name, Body: []byte(body), TTL: ttl})
	}
	assert.Empty(t, read(t, shared))

	require.NoError(t, post("a", "first", time.Minute))
	require.NoError(t, post("a", "\x00\xff\r\n", time.Hour))
	require.NoError(t, post("brief", "x", 20*time.Millisecond))
	require.Eventually(t, func() bool { return len(read(t, shared)) == 1 }, time.Minute, 5*time.Millisecond, "a note expires alone")
	note := read(t, shared)[0]
	assert.Equal(t, "a", note.Name)
	assert.Equal(t, "\x00\xff\r\n", string(note.Body), "a second post replaces the first")
	assert.Greater(t, note.TTL, 50*time.Minute)
	assert.Less(t, note.TTL, time.Hour)

	require.NoError(t, shared.Remove(t.Context(), "a"))
	require.NoError(t, shared.Remove(t.Context(), "a"), "what is gone can be removed")
	assert.Empty(t, read(t, shared))

	CountAndSum(t, shared)

	for i := range board.MaxNotes {
		require.NoError(t, post(fmt.Sprint(i), "x", time.Hour))
	}
	require.ErrorIs(t, post("one more", "x", time.Hour), board.ErrFull)
	require.NoError(t, post("0", "y", time.Millisecond), "a full board can still be changed")
	require.Eventually(t, func() bool { return post("one more", "x", time.Hour) == nil }, time.Minute, 5*time.Millisecond, "expiry makes room")
	assert.Len(t, read(t, shared), board.MaxNotes)
}

// CountAndSum tries those two operations on an empty board, and leaves it so.
func CountAndSum(t *testing.T, shared board.Board) {
	t.Helper()
	sum := func(name string, number uint64, ttl time.Duration) uint64 {
		others, err := shared.Sum(t.Context(), name, number, ttl)
		require.NoError(t, err)
		return others
	}
	count := func() int {
		notes, err := shared.Count(t.Context(), 30*time.Minute)
		require.NoError(t, err)
		return notes
	}
	assert.Zero(t, count())
	assert.Zero(t, sum("a", 1<<50+1, time.Hour))
	assert.Equal(t, []int{1, 1}, []int{count(), count()})
	assert.EqualValues(t, 1<<50+1, sum("b", 2, time.Hour))
	assert.EqualValues(t, 2, sum("a", 5, time.Hour), "a number replaces the last of its name")
	assert.EqualValues(t, 7, sum("brief", 1, time.Minute))
	assert.Equal(t, 2, count(), "a new note counts at once, if it has the time left")
	assert.Len(t, read(t, shared), 3)
	for _, name := range []string{"a", "b", "brief"} {
		require.NoError(t, shared.Remove(t.Context(), name))
	}
}

func read(t *testing.T, shared board.Board) []board.Note {
	notes, err := shared.Read(t.Context())
	assert.NoError(t, err)
	return notes
}

// Link is one replica's way to a board, which a test on a virtual clock can cut.
type Link struct {
	Board board.Board
	Cut   atomic.Bool
}

var errCut = errors.New("the link is cut")

// Post implements [board.Board].
func (l *Link) Post(ctx context.Context, note board.Note) error {
	if l.Cut.Load() {
		return errCut
	}
	return l.Board.Post(ctx, note)
}

// Remove implements [board.Board].
func (l *Link) Remove(ctx context.Context, name string) error {
	if l.Cut.Load() {
		return errCut
	}
	return l.Board.Remove(ctx, name)
}

// Read implements [board.Board].
func (l *Link) Read(ctx context.Context) ([]board.Note, error) {
	if l.Cut.Load() {
		return nil, errCut
	}
	return l.Board.Read(ctx)
}

// Count implements [board.Board].
func (l *Link) Count(ctx context.Context, left time.Duration) (int, error) {
	if l.Cut.Load() {
		return 0, errCut
	}
	return l.Board.Count(ctx, left)
}

// Sum implements [board.Board].
func (l *Link) Sum(ctx context.Context, name string, number uint64, ttl time.Duration) (uint64, error) {
	if l.Cut.Load() {
		return 0, errCut
	}
	return l.Board.Sum(ctx, name, number, ttl)
}
