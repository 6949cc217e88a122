package rlqs

import (
	"time"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/rlqs/division"
)

// note takes in the demand of this replica's callers, and returns all that the replica has to tell.
func (l *book) note(callers map[limits.CounterID]float64, now time.Time) note {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.callers = callers
	own := make(note, len(l.pools))
	for counter, p := range l.pools {
		own[counter] = p.summary(now)
	}
	for counter, demand := range callers {
		own[counter] = own[counter].Add(division.Summary{Callers: demand})
	}
	return own
}

// lastNotes returns what a replica that stops has to tell, by how much longer each note holds.
func (l *book) lastNotes(now time.Time) map[time.Duration]note {
	const step = roundEvery / 2
	l.mu.Lock()
	defer l.mu.Unlock()
	notes := map[time.Duration]note{}
	for counter, p := range l.pools {
		for c := range p.current() {
			life := min(c.bucket.movesAt().Sub(now), division.Interval).Truncate(step)
			if life <= 0 {
				continue
			}
			if notes[life] == nil {
				notes[life] = note{}
			}
			notes[life][counter] = notes[life][counter].Add(summarize([]*claim{c}, func(*bucket) bool { return false }))
		}
	}
	return notes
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
