package rlqs

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"hash/fnv"
	"slices"
	"strconv"
	"time"

	"go.uber.org/zap"

	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/fleet/trouble"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/rlqs/division"
)

const (
	// Within each second, notes are posted, added up and read, just before the round. Replicas whose clocks differ only hear
	// of each other a second later.
	postAt = 600 * time.Millisecond
	addAt  = 750 * time.Millisecond
	readAt = 900 * time.Millisecond

	// noteLife is how long the proxies of a replica that has crashed keep their shares.
	noteLife = 3 * time.Second
	// totalLife is how long after the last total another replica starts to add up.
	totalLife = 1500 * time.Millisecond
	// lookEvery is how often a replica that has no bucket, and is refusing calls, looks whether any other has.
	lookEvery = division.Interval
)

// note is what a replica's proxies and callers want of each counter.
type note map[limits.CounterID]division.Summary

// total is the sum of the notes of all replicas.
type total struct {
	Sum     note
	Digests []uint64 // of the notes, by which each replica finds which of its own to take out again
}

// exchange is one replica's link to the others. Each posts its note, one of them adds all notes up and posts the total, and
// each reads that. So what they exchange grows only with their number, and not at all with that of the proxies.
//
// A replica that finds no total starts to add up, and of several that do, the first by name goes on. Nothing is sent
// while no replica has a bucket and this one refuses no call.
type exchange struct {
	notes, totals board.Board
	book          *book
	callers       *Callers

	lately                [3]postedNote // the latest first
	posted, adding, inUse bool
	lookedAt              time.Time

	posting, summing, reading, decoding *trouble.Log
}

type postedNote struct {
	note
	digest uint64
}

func newExchange(boards func(name string) board.Board, l *book, callers *Callers, log *zap.Logger) *exchange {
	return &exchange{
		notes: boards("quotas"), totals: boards("quotas:total"), book: l, callers: callers,
		posting: trouble.NewLog(log,
			"Cannot post what this replica's proxies want, so other replicas hand out their shares too", "Proxies' demand is posted again"),
		summing: trouble.NewLog(log,
			"Cannot add up what all proxies want, so each replica tries that for itself", "Proxies' demand is added up again"),
		reading: trouble.NewLog(log,
			"Cannot read what other replicas' proxies want, so quotas are divided by what was last read", "Proxies' demand is read again"),
		decoding: trouble.NewLog(log,
			"Cannot understand what a replica's proxies want, so they get no share of the quotas", "All proxies' demand is understood again"),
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
		if x.adding && sleepUntil(ctx, second.Add(addAt)) {
			x.addUp(ctx)
		}
		if sleepUntil(ctx, second.Add(readAt)) {
			x.read(ctx, time.Now())
		}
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

// publish posts a value, and returns the digest of its note.
func publish[T note | total](ctx context.Context, on board.Board, name string, value T, life time.Duration) (digest uint64, err error) {
	var body bytes.Buffer
	if err := gob.NewEncoder(&body).Encode(value); err != nil {
		return 0, err
	}
	n := board.Note{Name: name, Body: body.Bytes(), TTL: life}
	return digestOf(n), on.Post(ctx, n)
}

func decode[T note | total](n board.Note) (value T, err error) {
	err = gob.NewDecoder(bytes.NewReader(n.Body)).Decode(&value)
	return value, err
}

func digestOf(n board.Note) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(n.Name))
	hash.Write(n.Body)
	return hash.Sum64()
}

func (x *exchange) post(ctx context.Context, now time.Time) {
	own := x.book.note(x.callers.rates(now), now)
	if len(own) == 0 {
		x.withdraw(ctx)
		return
	}
	digest, err := publish(ctx, x.notes, x.book.id, own, noteLife)
	x.posting.Record(ctx, err)
	copy(x.lately[1:], x.lately[:])
	x.lately[0], x.posted = postedNote{own, digest}, true
}

func (x *exchange) withdraw(ctx context.Context) {
	if x.posted {
		x.posting.Record(ctx, x.notes.Remove(ctx, x.book.id))
		x.posted = false
	}
	x.stopAdding(ctx)
}

func (x *exchange) stopAdding(ctx context.Context) {
	if x.adding {
		x.summing.Record(ctx, x.totals.Remove(ctx, x.book.id))
		x.adding = false
	}
}

// leave puts notes in the place of this replica's that keep each proxy's share until it moves to another replica.
func (x *exchange) leave(ctx context.Context, now time.Time) {
	x.withdraw(ctx)
	for life, leaving := range x.book.lastNotes(now) {
		_, err := publish(ctx, x.notes, x.book.id+":"+strconv.FormatInt(life.Milliseconds(), 10), leaving, life)
		x.posting.Record(ctx, err)
	}
}

// wantsToRead lets a replica without buckets learn which counters proxies draw on, once that could be why it refuses calls.
func (x *exchange) wantsToRead(now time.Time) bool {
	return x.posted || x.inUse || now.Sub(x.lookedAt) >= lookEvery && x.callers.refused.Swap(false)
}

// addUp posts the total of all notes, and returns it unless they could not be read.
func (x *exchange) addUp(ctx context.Context) (all total, read bool) {
	notes, err := x.notes.Read(ctx)
	if err != nil {
		x.summing.Record(ctx, err)
		return total{}, false
	}
	all.Sum = note{}
	var unreadable error
	for _, n := range notes {
		theirs, err := decode[note](n)
		if err != nil {
			unreadable = err
			continue
		}
		for counter, s := range theirs {
			all.Sum[counter] = all.Sum[counter].Add(s)
		}
		all.Digests = append(all.Digests, digestOf(n))
	}
	x.decoding.Record(ctx, unreadable)
	_, err = publish(ctx, x.totals, x.book.id, all, totalLife)
	x.summing.Record(ctx, err)
	return all, true
}

// read leaves what was last read in place if it fails, so that proxies keep their shares.
func (x *exchange) read(ctx context.Context, now time.Time) {
	x.lookedAt = now
	all, read := x.readTotal(ctx)
	if !read {
		return
	}
	peers := all.Sum
	if at := slices.IndexFunc(x.lately[:], func(p postedNote) bool { return slices.Contains(all.Digests, p.digest) }); at >= 0 {
		for counter, own := range x.lately[at].note {
			peers[counter] = peers[counter].Less(own)
		}
	}
	for counter, s := range peers {
		if len(s.Groups) == 0 && s.Callers == 0 && s.Debt == 0 {
			delete(peers, counter)
		}
	}
	x.inUse = len(peers) > 0
	x.callers.watch(x.book.hear(peers, now))
}

func (x *exchange) readTotal(ctx context.Context) (all total, read bool) {
	totals, err := x.totals.Read(ctx)
	if err == nil && len(totals) > 0 {
		first := slices.MinFunc(totals, func(a, b board.Note) int { return cmp.Compare(a.Name, b.Name) })
		if first.Name != x.book.id {
			x.stopAdding(ctx)
		}
		all, err = decode[total](first)
	}
	x.reading.Record(ctx, err)
	if err == nil && len(totals) == 0 && x.posted {
		x.adding = true
		return x.addUp(ctx)
	}
	return all, err == nil
}
