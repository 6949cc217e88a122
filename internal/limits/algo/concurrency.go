package algo

// concurrency caps the requests in flight. Each has a place, which is a reservation, so the store sets Used to the
// number of those and there is nothing to record here.
//
// Nobody can know when a request will end. Terms.Period is how long a refused client is told to wait.
type concurrency struct{}

func (concurrency) Advance(s *State, _ *Terms, now float64) { s.At = now }

func (c concurrency) Fits(s *State, t *Terms, now float64) bool { return c.Left(s, t, now) >= t.Need }

func (concurrency) Spend(*State, *Terms, float64, float64) float64 { return 0 }

func (concurrency) Backdate(*State, *Terms, float64, float64, float64) float64 { return 0 }

func (concurrency) GiveBack(*State, *Terms, float64, float64) {}

func (concurrency) ExpiresAt(*State, *Terms) float64 { return 0 }

func (concurrency) Left(s *State, t *Terms, _ float64) float64 { return t.Capacity - s.Used }

func (concurrency) FitsAt(s *State, t *Terms) float64 { return s.At + t.Period }

func (concurrency) ResetAt(s *State, t *Terms) float64 {
	if s.Used == 0 {
		return 0
	}
	return s.At + t.Period
}
