package redisbackend

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"envoy-rls/internal/fleet/tables"
	"envoy-rls/internal/store"
)

//go:embed tables.lua
var tablesScript string

// Tables returns where all replicas on this Redis and prefix keep tables. A table is one key, so it works on every
// topology, and whatever Redis loses, what is left is a state that the table once had.
func (b *Backend) Tables() tables.Store { return tableStore{b} }

type tableStore struct{ backend *Backend }

func (s tableStore) key(name string) string { return s.backend.Key("table:" + name) }

// step tries again while Redis is late, so that one busy moment does not end a sync of hundreds of steps.
func (s tableStore) step(ctx context.Context, name string, args ...any) *redis.Cmd {
	const pause, patience = 50 * time.Millisecond, tables.HoldFor / 2
	for start := time.Now(); ; time.Sleep(pause) {
		reply := s.backend.Eval(ctx, tablesScript, s.key(name), args...)
		if !errors.Is(reply.Err(), store.ErrLate) || ctx.Err() != nil || time.Since(start) > patience {
			return reply
		}
	}
}

func (s tableStore) Summary(ctx context.Context, name string) (string, error) {
	summary, err := s.backend.Command(ctx, s.key(name), "hget", s.key(name), "summary").Text()
	if errors.Is(err, redis.Nil) {
		return "", nil
	}
	return summary, err
}

func (s tableStore) Head(ctx context.Context, name string) (tables.Head, error) {
	return headOf(s.step(ctx, name, "head"))
}

func headOf(reply *redis.Cmd) (tables.Head, error) {
	fields, err := reply.StringSlice()
	if err != nil || len(fields) != 4 {
		return tables.Head{}, cmp.Or(err, tables.ErrBusy)
	}
	first, errFirst := strconv.Atoi(fields[0])
	last, errLast := strconv.Atoi(fields[1])
	return tables.Head{First: first, Last: last, Summary: fields[2], Held: fields[3] == "1"}, cmp.Or(errFirst, errLast)
}

func (s tableStore) Read(ctx context.Context, name string, first, last int) ([]string, error) {
	return s.step(ctx, name, "read", first, last).StringSlice()
}

func (s tableStore) Hold(ctx context.Context, name string) (tables.Writer, error) {
	w := &tableWriter{store: s, name: name, id: rand.Text()}
	if err := orBusy(w.step(ctx, "hold")); err != nil {
		return nil, err
	}
	return w, nil
}

func orBusy(reply *redis.Cmd) error {
	done, err := reply.Bool()
	if err == nil && !done {
		return tables.ErrBusy
	}
	return err
}

type tableWriter struct {
	store    tableStore
	name, id string
	steps    int // puts and commits so far
}

func (w *tableWriter) step(ctx context.Context, step string, args ...any) *redis.Cmd {
	return w.store.step(ctx, w.name, append([]any{step, w.id, tables.HoldFor.Milliseconds(), w.steps}, args...)...)
}

func (w *tableWriter) Put(ctx context.Context, piece string, insist bool) error {
	err := orBusy(w.step(ctx, "put", piece, insist))
	w.steps++
	return err
}

func (w *tableWriter) Commit(ctx context.Context, summary string, whole bool) (tables.Head, error) {
	head, err := headOf(w.step(ctx, "commit", summary, whole))
	w.steps++
	return head, err
}

func (w *tableWriter) Release(ctx context.Context) error {
	for {
		if done, err := w.step(ctx, "release").Bool(); done || err != nil {
			return err
		}
	}
}
