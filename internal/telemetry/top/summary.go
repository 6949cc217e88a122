package top

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"envoy-rls/internal/limits"
)

// A summary has room for sets × ways keys.
const (
	sets = 256
	ways = 8
)

// summary counts the most frequent keys of a stream, by randomized admission: a key that finds its set full takes the
// place of the lightest one with a chance of one in that one's weight, and inherits the weight. So keys that come once
// seldom get in, and then push out only each other, while a key that keeps coming soon gets in and stays.
//
// Inherited weight is never reported: a count is exact from the moment its key got in, and so is never too high.
type summary [sets]set

type set struct {
	mu     sync.Mutex
	minute int64 // as of which the slots' weights stand
	slots  [ways]slot
}

type slot struct {
	hash   uint64
	weight uint64 // 0 if the slot is free
	Tally
}

// count adds one to the key with that hash. It calls describe when the key gets in, and then at most once a second.
func (s *summary) count(hash uint64, reason limits.Reason, describe func() Key) {
	now := time.Now().Unix()
	set := &s[hash%sets]
	set.mu.Lock()
	defer set.mu.Unlock()

	set.age(now / 60)
	slot := set.admit(hash)
	if slot == nil {
		return
	}
	if now > slot.Last {
		slot.Counts, slot.Last, slot.Key = slot.countsAt(now), now, describe()
	}
	slot.Reason = reason
	slot.Counts[0]++
	slot.weight++
}

// age lets go of counts that have left the window, and of inherited weight.
func (s *set) age(minute int64) {
	if minute <= s.minute {
		return
	}
	s.minute = minute
	for i := range s.slots {
		if s.slots[i].weight = s.slots[i].totalAt(minute * 60); s.slots[i].weight == 0 {
			s.slots[i] = slot{}
		}
	}
}

// admit returns the slot of the hash, or nil if it has none and wins none.
func (s *set) admit(hash uint64) *slot {
	lightest := &s.slots[0]
	for i := range s.slots {
		switch slot := &s.slots[i]; {
		case slot.hash == hash:
			return slot
		case slot.weight < lightest.weight:
			lightest = slot
		}
	}
	if rand.Uint64N(lightest.weight+1) != 0 {
		return nil
	}
	*lightest = slot{hash: hash, weight: lightest.weight}
	return lightest
}

// busiest returns the tallies, highest first.
func (s *summary) busiest(now time.Time) []Tally {
	var tallies []Tally
	for i := range s {
		tallies = s[i].appendTallies(tallies, now.Unix())
	}
	slices.SortFunc(tallies, func(a, b Tally) int {
		return cmp.Or(cmp.Compare(b.totalAt(now.Unix()), a.totalAt(now.Unix())), cmp.Compare(a.ID, b.ID))
	})
	return tallies
}

func (s *set) appendTallies(tallies []Tally, now int64) []Tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.age(now / 60)
	for i := range s.slots {
		if s.slots[i].weight > 0 {
			tallies = append(tallies, s.slots[i].Tally)
		}
	}
	return tallies
}
