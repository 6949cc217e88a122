package reports

import (
	"sync"
	"sync/atomic"
	"time"
)

// longestSpread keeps the requests of a client that reports seldom from being shown long after they were made.
const longestSpread = time.Minute

// spread holds requests that the quota filter has reported. Counted when they came, reports that are 5 s apart would
// fill some steps twice and others not at all. So each is counted evenly over as long a time as it covers, from then on.
type spread struct {
	mu      sync.Mutex
	samples map[time.Time]map[*atomic.Uint64]uint64 // by their start: what each is to add to which count
}

func (s *spread) add(count *atomic.Uint64, requests uint64, now time.Time, over time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.samples == nil {
		s.samples = map[time.Time]map[*atomic.Uint64]uint64{}
	}
	over = min(over, longestSpread)
	for start, counted := now.Truncate(reportEvery), uint64(0); counted < requests; start = start.Add(reportEvery) {
		passed := min(start.Add(reportEvery).Sub(now), over)
		due := uint64(float64(requests) * passed.Seconds() / over.Seconds())
		if passed == over {
			due = requests
		}
		if s.samples[start] == nil {
			s.samples[start] = map[*atomic.Uint64]uint64{}
		}
		s.samples[start][count] += due - counted
		counted = due
	}
}

// release adds to the counts what is due in the sample that starts at an instant, or earlier.
func (s *spread) release(at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for start, counts := range s.samples {
		if start.After(at) {
			continue
		}
		for count, requests := range counts {
			count.Add(requests)
		}
		delete(s.samples, start)
	}
}
