package refstats

import (
	"fmt"
	"io"
	"maps"
	"slices"
)

const (
	service  = "ratelimit.service."
	perLimit = service + "rate_limit."
	method   = "ratelimit_server.ShouldRateLimit."

	// ResponseTime is the name of the one timer.
	ResponseTime = method + "response_time"
)

// Totals returns each counter's value by its full name, with or without the names that hold clients' values.
func (s *Stats) Totals(clientsValues bool) map[string]uint64 {
	totals := map[string]uint64{
		method + "total_requests":                        s.requests.Load(),
		service + "global_shadow_mode":                   s.shadowed.Load(),
		service + "config_load_success":                  s.loads.Load(),
		service + "config_load_error":                    s.loadErrors.Load(),
		service + "call.should_rate_limit.redis_error":   s.redisErrors.Load(),
		service + "call.should_rate_limit.service_error": s.serviceErrors.Load(),
	}
	rules, entries := s.ruleNames.Entries()
	for _, e := range entries {
		if e.Position < 0 || !showsValues(rules.Limits[e.Position]) && !rules.Limits[e.Position].Unlimited {
			e.Value.addTo(totals, perLimit+sanitise(e.Key))
		}
	}
	if !clientsValues {
		return totals
	}
	for name, e := range s.clientNames.snapshot() {
		e.addTo(totals, perLimit+sanitise(name))
	}
	for name, e := range s.unknownDomains.snapshot() {
		totals[perLimit+sanitise(name)+".domain_not_found"] += e.total.Load()
	}
	return totals
}

// WriteText writes a line of "name: value" for each of the [Stats.Totals], in order.
func (s *Stats) WriteText(w io.Writer, clientsValues bool) {
	totals := s.Totals(clientsValues)
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		fmt.Fprintf(w, "%s: %d\n", name, totals[name])
	}
}

// Reader tells one exporter what has changed. It is not safe for concurrent use.
type Reader struct {
	stats  *Stats
	totals map[string]uint64
	times  [maxMilliseconds + 1]uint64
}

// Changes are what happened between two reads.
type Changes struct {
	Counters      map[string]uint64 // the rise of every counter that exists, which may be 0
	ResponseTimes []Timing          // shortest first
}

// Timing is how many calls took so many whole milliseconds.
type Timing struct {
	Milliseconds int
	Calls        uint64
}

// Calls is how many calls were timed.
func (c Changes) Calls() (calls uint64) {
	for _, t := range c.ResponseTimes {
		calls += t.Calls
	}
	return calls
}

// NewReader returns a reader whose first read covers everything so far.
func (s *Stats) NewReader() *Reader { return &Reader{stats: s} }

// Read returns the changes since the last read.
func (r *Reader) Read() Changes {
	totals := r.stats.Totals(true)
	changes := Changes{Counters: make(map[string]uint64, len(totals))}
	for name, total := range totals {
		if last := r.totals[name]; last <= total { // Else the name was dropped, and has come back.
			total -= last
		}
		changes.Counters[name] = total
	}
	r.totals = totals
	for ms := range r.times {
		if calls := r.stats.responseTimes[ms].Load() - r.times[ms]; calls > 0 {
			changes.ResponseTimes = append(changes.ResponseTimes, Timing{ms, calls})
			r.times[ms] += calls
		}
	}
	return changes
}
