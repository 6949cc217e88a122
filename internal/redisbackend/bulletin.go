package redisbackend

import (
	"context"
	_ "embed"
	"slices"
	"time"

	"envoy-rls/internal/bulletin"
)

//go:embed bulletin.lua
var bulletinScript string

// Board returns the board of that name, which all replicas on this Redis and prefix share. It is one key, so it works
// on every topology, and each of its operations is one command.
func (b *Backend) Board(name string) bulletin.Board { return board{b, b.Key(name)} }

type board struct {
	backend *Backend
	key     string
}

func (b board) Post(ctx context.Context, note bulletin.Note) error {
	posted, err := b.backend.Eval(ctx, bulletinScript, b.key, note.Name, note.Body, note.TTL.Milliseconds(), bulletin.MaxNotes).Bool()
	if err == nil && !posted {
		return bulletin.ErrFull
	}
	return err
}

func (b board) Remove(ctx context.Context, name string) error {
	return b.backend.Do(ctx, b.key, "hdel", b.key, name).Err()
}

func (b board) Read(ctx context.Context) ([]bulletin.Note, error) {
	fields, err := b.backend.Eval(ctx, bulletinScript, b.key).StringSlice()
	if err != nil {
		return nil, err
	}
	var notes []bulletin.Note
	for note := range slices.Chunk(fields, 3) {
		ttl, err := time.ParseDuration(note[2])
		if err == nil { // Only a stranger's field could have an expiry out of range.
			notes = append(notes, bulletin.Note{Name: note[0], Body: []byte(note[1]), TTL: ttl})
		}
	}
	return notes, nil
}
