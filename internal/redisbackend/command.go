package redisbackend

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"envoy-rls/internal/limits"
)

// Key returns the key under which the service keeps something other than a counter.
func (b *Backend) Key(name string) string { return b.options.Prefix + "rls:" + name }

// Do runs a command that touches only key, on any topology. args are the whole command, key included. While the key's
// shard is down it fails at once, with an error that is [limits.ErrDown].
//
// It is for occasional work: it is not batched, and few run at a time.
func (b *Backend) Do(ctx context.Context, key string, args ...any) *redis.Cmd {
	r := &request{args: args}
	if err := b.do(ctx, key, r); err != nil {
		r.reply = redis.NewCmd(ctx, args...)
		r.reply.SetErr(err)
	}
	return r.reply
}

// Eval is [Backend.Do] for a script that touches only KEYS[1].
func (b *Backend) Eval(ctx context.Context, source, key string, args ...any) *redis.Cmd {
	return b.Do(ctx, key, append([]any{"eval", source, 1, key}, args...)...)
}

func (b *Backend) do(ctx context.Context, key string, r *request) error {
	s, client, err := b.connectionFor(ctx, key)
	if err != nil {
		return err
	}
	select {
	case s.commands <- struct{}{}:
		defer func() { <-s.commands }()
	case <-ctx.Done():
		return ctx.Err()
	}
	s.exchange(ctx, client, []*request{r})
	err = r.reply.Err()
	if err == nil || errors.Is(err, redis.Nil) || ctx.Err() != nil {
		return nil
	}
	b.observer.Error(string(classify(err)))
	// An ACL may forbid this command and yet allow all that counting needs.
	if classify(err) != faultForbidden && s.report(client, r, err) {
		return fmt.Errorf("%w: %w", limits.ErrDown, err)
	}
	return nil
}

func (b *Backend) connectionFor(ctx context.Context, key string) (*shard, *redis.Client, error) {
	select {
	case <-b.discovered:
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	for {
		l := b.layout.Load()
		s := l.owner(key)
		if s == nil {
			return nil, nil, errors.Join(limits.ErrDown, l.err)
		}
		switch client, err := s.connection(); {
		case err != nil:
			return nil, nil, fmt.Errorf("%w: %w", limits.ErrDown, err)
		case client != nil:
			return s, client, nil
		}
	}
}
