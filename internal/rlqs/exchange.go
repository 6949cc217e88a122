package rlqs

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/gob"
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/fleet/trouble"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/rlqs/division"
)

const (
	// Within each second, notes are posted and then read, just before the round. Replicas whose clocks differ only hear
	// of each other a second later.
	postAt = 700 * time.Millisecond
	readAt = 850 * time.Millisecond

	// noteLife is how long the proxies of a replica that has crashed keep their shares.
	noteLife = 3 * time.Second
	// lookEvery is how often a replica that has no bucket, and is refusing calls, looks whether any other has.
	lookEvery = division.Interval
)

// note is what a replica tells the others. Replicas of different versions read each other's, so a field may be added to
// a summary but not changed.
type note map[limits.CounterID]division.Summary

// exchange is one replica's link to the others: it posts what its proxies and callers want of each counter, and reads
// what theirs do. That is two commands a second however many proxies there are, and none while no replica has a bucket
// and this one refuses no call.
type exchange struct {
	board   board.Board
	id      string
	book  *book
	callers *Callers

	posted, inUse              bool
	lookedAt                   time.Time
	posting, reading, decoding *trouble.Log
}

func newExchange(shared board.Board, l *book, callers *Callers, log *zap.Logger) *exchange {
	return &exchange{
		board: shared, id: rand.Text(), book: l, callers: callers,
		posting: trouble.NewLog(log,
			"Cannot post what this replica's proxies want, so other replicas hand out their shares too", "Proxies' demand is posted again"),
		reading: trouble.NewLog(log,
			"Cannot read what other replicas' proxies want, so quotas are divided by what was last read", "Proxies' demand is read again"),
		decoding: trouble.NewLog(log,
			"Cannot understand what a replica's proxies want, so they get no share of this one's quotas", "All proxies' demand is understood again"),
	}
}

func (x *exchange) run(ctx context.Context) {
	for {
		second := time.Now().Add(roundEvery - postAt).Truncate(roundEvery)
		if !sleepUntil(ctx, second.Add(postAt)) {
			return
		}
		x.post(ctx, time.Now())
		if !x.wantsToRead(time.Now()) {
			continue
		}
		if !sleepUntil(ctx, second.Add(readAt)) {
			return
		}
		x.read(ctx, time.Now())
	}
}

func sleepUntil(ctx context.Context, t time.Time) (awake bool) {
	select {
	case <-time.After(time.Until(t)):
		return true
	case <-ctx.Done():
		return false
	}
}

func (x *exchange) post(ctx context.Context, now time.Time) {
	own := x.book.note(x.callers.rates(now))
	if len(own) == 0 {
		x.withdraw(ctx)
		return
	}
	var body bytes.Buffer
	err := gob.NewEncoder(&body).Encode(own)
	if err == nil {
		err = x.board.Post(ctx, board.Note{Name: x.id, Body: body.Bytes(), TTL: noteLife})
	}
	x.posting.Record(ctx, err)
	x.posted = true
}

func (x *exchange) withdraw(ctx context.Context) {
	if x.posted {
		x.posting.Record(ctx, x.board.Remove(ctx, x.id))
		x.posted = false
	}
}

// wantsToRead lets a replica without buckets learn which counters proxies draw on, once that could be why it refuses calls.
func (x *exchange) wantsToRead(now time.Time) bool {
	return x.posted || x.inUse || now.Sub(x.lookedAt) >= lookEvery && x.callers.refused.Swap(false)
}

// read leaves what was last read in place if it fails, so that proxies keep their shares.
func (x *exchange) read(ctx context.Context, now time.Time) {
	x.lookedAt = now
	notes, err := x.board.Read(ctx)
	if x.reading.Record(ctx, err); err != nil {
		return
	}
	peers := note{}
	for _, n := range notes {
		if n.Name == x.id {
			continue
		}
		var theirs note
		if unreadable := gob.NewDecoder(bytes.NewReader(n.Body)).Decode(&theirs); unreadable != nil {
			err = unreadable
			continue
		}
		for counter, s := range theirs {
			peers[counter] = peers[counter].Add(s)
		}
	}
	x.decoding.Record(ctx, err)
	x.inUse = len(peers) > 0
	x.callers.watch(x.book.hear(peers, now))
}

// note takes in the demand of this replica's callers, and returns all that the replica has to tell.
func (l *book) note(callers map[limits.CounterID]float64) note {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.callers = callers
	own := make(note, len(l.pools))
	for counter, p := range l.pools {
		own[counter] = p.summary()
	}
	for counter, demand := range callers {
		own[counter] = own[counter].Add(division.Summary{Callers: demand})
	}
	return own
}

// hear takes in the other replicas' notes, and returns the counters that any proxy draws on.
func (l *book) hear(peers note, now time.Time) (counters []limits.CounterID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.peers, l.peersAt = peers, now
	for counter := range l.pools {
		counters = append(counters, counter)
	}
	for counter, s := range peers {
		if len(s.Groups) > 0 && l.pools[counter] == nil {
			counters = append(counters, counter)
		}
	}
	return counters
}
