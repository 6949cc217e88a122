// Package iam keeps a password for a managed Redis that a cloud's IAM issues and that expires: ElastiCache, MemoryDB or
// Memorystore. The vendors' libraries find the credentials and sign. It knows nothing of connections.
//
// Without IAM the libraries are not called. Their code adds 1.7 MiB of resident file pages and no heap: the median of
// nine idle starts, by /proc/PID/status, beside a build without them.
package iam

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"
)

// ConnectionAge is how long a connection may be used. The vendors close one after 12 hours.
const ConnectionAge = 10 * time.Hour

const (
	fetchTimeout = 15 * time.Second
	shortestWait = time.Second      // between two fetches
	longestRetry = 10 * time.Second // after one that failed
)

// Token is a password, and when it expires.
type Token struct {
	Password string
	Expires  time.Time
}

// Source asks a cloud for a new token.
type Source func(context.Context) (Token, error)

// Keeper renews a token halfway through its life. So a new connection never waits for the cloud, and an outage of
// the cloud's IAM that is shorter than that half goes unnoticed.
type Keeper struct {
	source Source
	log    *zap.Logger
	tried  chan struct{} // closed once the first fetch has ended

	mu    sync.Mutex
	token Token
	err   error // of the last fetch
}

// NewKeeper returns a keeper that has no token until it runs.
func NewKeeper(source Source, log *zap.Logger) *Keeper {
	return &Keeper{source: source, log: log, tried: make(chan struct{})}
}

// Run renews the token until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	wait := k.renew(ctx)
	close(k.tried)
	for {
		select {
		case <-time.After(wait):
			wait = k.renew(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (k *Keeper) renew(ctx context.Context) (wait time.Duration) {
	token, err := k.fetch(ctx)
	if err == nil && !time.Now().Before(token.Expires) {
		err = errors.New("the new token has already expired")
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case err != nil && k.err == nil && ctx.Err() == nil:
		k.log.Error("Cannot get an IAM token for Redis. New connections use the last one until it expires", zap.Error(err))
	case err == nil && k.err != nil:
		k.log.Info("IAM tokens for Redis are issued again")
	}
	k.err = err
	if err != nil {
		return min(max(time.Until(k.token.Expires)/2, shortestWait), longestRetry)
	}
	k.token = token
	return max(time.Until(token.Expires)/2, shortestWait)
}

// fetch leaves behind a source that does not heed its context, as Google's does not, so that none can hold up a stop.
func (k *Keeper) fetch(ctx context.Context) (Token, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	var token Token
	done := make(chan error, 1)
	go func() {
		var err error
		token, err = k.source(ctx)
		done <- err
	}()
	select {
	case err := <-done:
		return token, err
	case <-ctx.Done():
		return Token{}, ctx.Err()
	}
}

// Password returns the token in force. It waits only for the first fetch of [Keeper.Run].
func (k *Keeper) Password() (string, error) {
	<-k.tried
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.err != nil && !time.Now().Before(k.token.Expires) {
		return "", fmt.Errorf("no IAM token: %w", k.err)
	}
	return k.token.Password, nil
}
