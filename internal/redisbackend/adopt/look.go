package adopt

import (
	"context"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/store"
)

// lastMoments is how long before a window's end claiming stops, by Redis's clock, so that what was used in one window
// cannot be charged to the next.
const lastMoments = 5 * time.Second

//go:embed claim.lua
var claimScript string

// look is one attempt to bring a counter up to one of the reference's counts. It belongs to no call, so that a caller
// who leaves cannot stop it between claiming and charging.
type look struct {
	started time.Time
	done    chan struct{}

	// These are the look's own until done is closed.
	adopted int64     // how much of the count is known to be claimed
	rose    time.Time // the start of the first look that found it so
	err     error
}

func (l *look) finished() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

// source is one of the reference's counts, as one counter sees it.
type source struct {
	key    string
	mark   limits.CounterID // names the record of how much has been claimed
	end    time.Time        // of its window
	weight uint64           // what each of its hits costs the counter
}

func (b *Adopter) run(l *look, from source, into store.Op) {
	l.err = b.adopt(l, from, into)
	if l.err != nil && !errors.Is(l.err, store.ErrDown) { // The backend reports that itself.
		b.log().Warn("Could not adopt a counter", zap.Error(l.err))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running--
	close(l.done)
}

func (b *Adopter) adopt(l *look, from source, into store.Op) error {
	count, err := b.read(from.key)
	if err != nil || count <= l.adopted {
		return err
	}
	rise, err := b.claim(from, count)
	if err != nil {
		return fmt.Errorf("claim the count: %w", err)
	}
	l.adopted, l.rose = count, l.started
	if rise > 0 {
		b.see(l.started)
		b.charge(into, min(float64(rise)*float64(from.weight), limits.MaxAmount))
	}
	return nil
}

// read gives up if a flood keeps it waiting for its turn: the counter's next call tries again.
func (b *Adopter) read(key string) (int64, error) {
	ctx, cancel := context.WithTimeout(context.Background(), b.options.Timeout)
	defer cancel()
	count, err := b.options.Redis.Command(ctx, key, "get", key).Int64()
	if err != nil && !errors.Is(err, redis.Nil) {
		return 0, fmt.Errorf("read the reference's count: %w", err)
	}
	return count, nil
}

// claim has no deadline but the backend's own, since a reply that is not waited for is usage lost.
func (b *Adopter) claim(from source, count int64) (rise int64, err error) {
	key := b.options.Redis.Key("adopted:" + hex.EncodeToString(from.mark[:]))
	deadline := from.end.Add(-lastMoments).Unix()
	return b.options.Redis.Eval(context.Background(), claimScript, key, min(count, limits.MaxAmount), deadline).Int64()
}

// charge is not tried again, because Redis may have run it.
func (b *Adopter) charge(op store.Op, cost float64) {
	op.Kind, op.Role, op.Cost, op.Need, op.Cooldown = store.Force, store.Advisory, cost, cost, 0
	op.Request, op.Group, op.Lease, op.Escalation = 0, 0, 0, nil
	var results [1]store.Result
	b.options.Redis.Do(store.Request{Ops: []store.Op{op}, Now: time.Now()}, results[:])
	if err := results[0].Err; err != nil {
		b.log().Warn("Usage that was being adopted may be lost", zap.Float64("amount", cost), zap.Error(err))
	}
}
