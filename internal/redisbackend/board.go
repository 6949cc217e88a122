package redisbackend

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"envoy-rls/internal/fleet/board"
)

//go:embed board.lua
var boardScript string

// Board returns the board of that name, which all replicas on this Redis and prefix share. It is one key, so it works
// on every topology, and each of its operations is one command.
func (b *Backend) Board(name string) board.Board { return sharedBoard{b, b.Key(name)} }

type sharedBoard struct {
	backend *Backend
	key     string
}

func (b sharedBoard) Post(ctx context.Context, note board.Note) error {
	_, err := b.post(ctx, b.backend.Eval, "post", note)
	return err
}

func (b sharedBoard) Sum(ctx context.Context, name string, number uint64, ttl time.Duration) (others uint64, err error) {
	reply, err := b.post(ctx, b.backend.evalByDigest, "sum", board.Note{Name: name, Body: strconv.AppendUint(nil, number, 10), TTL: ttl})
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(reply, 10, 64)
}

type evalFunc func(ctx context.Context, source, key string, args ...any) *redis.Cmd

func (b sharedBoard) post(ctx context.Context, eval evalFunc, operation string, note board.Note) (reply string, err error) {
	reply, err = eval(ctx, boardScript, b.key, operation, note.Name, note.Body, note.TTL.Milliseconds(), board.MaxNotes).Text()
	if reply == "full" {
		return "", board.ErrFull
	}
	return reply, err
}

func (b sharedBoard) Count(ctx context.Context, left time.Duration) (int, error) {
	reply, err := b.backend.Eval(ctx, boardScript, b.key, "count", left.Milliseconds()).Int64Slice()
	if err != nil {
		return 0, err
	}
	if len(reply) != 2 {
		return 0, fmt.Errorf("the reply to a count of notes has %d numbers, not 2", len(reply))
	}
	if reply[1] == 1 { // Even a replica that gets no calls needs Redis's time, or it would misjudge the age of the others' notes.
		b.backend.clock.need()
	}
	return int(reply[0]), nil
}

func (b sharedBoard) Remove(ctx context.Context, name string) error {
	return b.backend.Command(ctx, b.key, "hdel", b.key, name).Err()
}

func (b sharedBoard) Read(ctx context.Context) ([]board.Note, error) {
	fields, err := b.backend.Eval(ctx, boardScript, b.key, "read").StringSlice()
	if err != nil {
		return nil, err
	}
	var notes []board.Note
	for note := range slices.Chunk(fields, 3) {
		ttl, err := time.ParseDuration(note[2])
		if err == nil { // Only a stranger's field could have an expiry out of range.
			notes = append(notes, board.Note{Name: note[0], Body: []byte(note[1]), TTL: ttl})
		}
	}
	return notes, nil
}
