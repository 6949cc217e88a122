package adopt

import (
	"context"
	_ "embed"
	"time"
)

const (
	// swapTime is how long the reference is taken to go on counting after it was last seen to.
	swapTime = time.Hour

	// Replicas share when that was. The record outlasts them only briefly, so that after a return to the reference, the next move
	// from it starts afresh.
	shareEvery = time.Minute
	recordLife = 10 * time.Minute
)

//go:embed seen.lua
var seenScript string

// Run shares when the reference was last seen to count, until ctx ends. Without it, the adopter never stops reading.
func (b *Adopter) Run(ctx context.Context) {
	for tick := time.Tick(shareEvery); ; {
		b.share(ctx)
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}

func (b *Adopter) share(ctx context.Context) {
	key := b.options.Redis.Key("adopting")
	latest, err := b.options.Redis.Eval(ctx, seenScript, key, b.lastSeen.Load(), recordLife.Milliseconds()).Int64()
	if err == nil { // Otherwise what this replica knows stands.
		b.see(time.UnixMilli(latest))
	}
}

// see notes that the reference may have counted at that time.
func (b *Adopter) see(at time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lastSeen.Store(max(b.lastSeen.Load(), at.UnixMilli()))
}

// mayHaveCounted reports whether the reference may have counts in a window that starts at that time.
func (b *Adopter) mayHaveCounted(start time.Time) bool {
	seen := b.lastSeen.Load()
	return seen == 0 || start.Before(time.UnixMilli(seen).Add(swapTime))
}
