// Package top finds the keys that are refused most, and the descriptors that match no rule, over the last minutes or
// the last hour, in fixed memory. A [Tracker] watches one replica's calls, and [Merge] adds up the reports of many. The package knows
// nothing of how reports travel or are shown.
//
// Refusals are kept in steps of 10 s, or of 2 minutes for a look further back than 5 minutes. The step in which a look
// starts is counted whole. Counts are at most 5 s old, or 10 s when you look back more than 5 minutes. They are never
// too high for the steps that they cover, but can be too low:
//
//   - A key keeps 30 steps. So over a full 5 minutes or a full hour, a key that was refused in the step under way lacks
//     the oldest.
//   - A replica tracks 2,048 keys for each list, and reports its highest 100, or as many of them as fit in 32 KiB.
//     Under a flood of distinct keys, those with few refusals are dropped. A key that is refused again and again stays.
//   - Up to 256 replicas can report, counting those that have stopped within the time that you look back.
package top

import (
	"encoding/hex"
	"hash/maphash"
	"time"

	"envoy-rls/internal/desc"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/limits"
)

// Tracker watches calls. It is safe for concurrent use.
type Tracker struct {
	viewer desc.Viewer
	seed   maphash.Seed // keeps clients from choosing which keys compete for a place

	refused, shadow, unmatched list
}

// list has a summary for each window, so that a flood of new keys does not push out one that was heavy earlier.
type list struct{ short, long summary }

func (l *list) count(hash uint64, reason engine.Reason, n uint64, describe func() Key) {
	now := occasion{time.Now().Unix(), reason}
	l.short.count(hash, now, n, describe)
	l.long.count(hash, now, n, describe)
}

// New returns an empty tracker. It keeps descriptors only as the viewer shows them.
func New(viewer desc.Viewer) *Tracker {
	t := &Tracker{viewer: viewer, seed: maphash.MakeSeed()}
	for _, l := range []*list{&t.refused, &t.shadow, &t.unmatched} {
		l.short.step, l.long.step = shortStep, longStep
	}
	return t
}

// Observe notes a call's refusals and unmatched descriptors. It keeps no reference to its arguments.
func (t *Tracker) Observe(call *limits.Call, v *engine.Verdict, _ time.Duration) {
	n := v.Requests()
	for i := range v.Statuses {
		if v.Statuses[i].Match == engine.Unmatched && !call.Descriptors[i].Reports() {
			t.noteUnmatched(call.Domain, &call.Descriptors[i], n)
		}
	}
	for i := range v.Outcomes {
		switch o := &v.Outcomes[i]; o.Effect {
		case engine.Denied:
			t.noteRefusal(&t.refused, call, o, o.Reason, n)
		case engine.WouldDeny:
			t.noteRefusal(&t.shadow, call, o, engine.ShadowRefusal, n)
		default:
		}
	}
}

func (t *Tracker) noteRefusal(s *list, call *limits.Call, c *engine.Outcome, reason engine.Reason, n uint64) {
	s.count(maphash.Bytes(t.seed, c.Counter[:]), reason, n, func() Key {
		d := &call.Descriptors[c.Descriptor]
		key := Key{ID: CounterID(c.Counter), Text: t.viewer.Of(call.Domain, d), Limit: c.Limit.Label(), Rate: c.Limit.Rate.String()}
		key.Cost = uint64(c.Cost)
		if c.Limit.Shared() {
			if pattern := t.viewer.Pattern(c.Limit, call.Domain, d); pattern != "" {
				key.Shared, key.Example, key.Descriptor = true, key.Descriptor, pattern
			}
		}
		return key
	})
}

// noteUnmatched counts by domain and keys, so that a million users of one unmatched kind do not hide another kind.
func (t *Tracker) noteUnmatched(domain string, d *limits.Descriptor, n uint64) {
	const odd = 0x9e3779b97f4a7c15 // Multiplying makes the order of the keys count.
	hash := maphash.String(t.seed, domain)
	for _, e := range d.Entries {
		hash = hash*odd + maphash.String(t.seed, e.Key)
	}
	t.unmatched.count(hash, "", n, func() Key {
		keys := limits.Descriptor{}
		for _, e := range d.Entries {
			keys.Entries = append(keys.Entries, limits.Entry{Key: e.Key})
		}
		return Key{ID: CounterID(limits.CounterID(limits.IdentifyDescriptor(domain, keys.Entries))), Text: t.viewer.Of(domain, d)}
	})
}

// CounterID names a counter to people, and gives away none of its values.
func CounterID(c limits.CounterID) string { return hex.EncodeToString(c[:6]) }

// Report returns the busiest keys of each list over the [Window].
func (t *Tracker) Report() Report {
	now := time.Now()
	return Report{t.refused.short.busiest(now), t.shadow.short.busiest(now), t.unmatched.short.busiest(now)}
}

// LongReport returns those over the [LongWindow].
func (t *Tracker) LongReport() Report {
	now := time.Now()
	return Report{t.refused.long.busiest(now), t.shadow.long.busiest(now), t.unmatched.long.busiest(now)}
}
