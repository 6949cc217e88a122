package reports

import (
	"bytes"
	"compress/gzip"
	"encoding/gob"
	"errors"
	"slices"
	"time"

	"envoy-rls/internal/feed"
	"envoy-rls/internal/telemetry/top"
)

// Replica is what a replica says about itself.
type Replica struct {
	Name    string    `json:"name"`
	Version string    `json:"version"`
	Started time.Time `json:"started"`
	Rules   Rules     `json:"rules"`
	Backlog Backlog   `json:"backlog,omitzero"`
}

// Backlog is the usage that a replica has counted by itself, and has yet to deliver to Redis.
type Backlog struct {
	Counters int       `json:"counters,omitempty"`
	Settles  int       `json:"settles,omitempty"`
	Dropped  time.Time `json:"dropped,omitzero"` // when it last had to drop some
}

// Rules is the state of a replica's rules.
type Rules struct {
	Domains  int       `json:"domains"`
	Limits   int       `json:"limits"`
	LoadedAt time.Time `json:"loaded_at,omitzero"`
	Error    string    `json:"error,omitempty"` // why the last reload failed, if it did
}

// report is a replica's note on the board. Replicas of different versions read each other's, so a field may be added
// but not changed.
type report struct {
	Replica Replica
	Made    time.Time // by the replica's clock
	Top     top.Report
	Traffic *Traffic
	Called  bool // since it started
	Notices []feed.Notice
}

// encoder keeps its compressor, which is large, from one report to the next.
type encoder struct {
	zip *gzip.Writer
	fit int // how many limits the last report had room for
}

func newEncoder() *encoder { return &encoder{zip: gzip.NewWriter(nil), fit: MaxLimits} }

// maxReport is the size in bytes that keeps the reading of all reports a short job for Redis.
const maxReport = 32 << 10

// encode keeps the busiest keys and limits, and the watched limits, as many as fit in maxReport.
func (e *encoder) encode(r *report, watched ...LimitKey) ([]byte, error) {
	for e.fit = min(2*e.fit+1, MaxLimits); ; e.fit /= 2 {
		few := *r
		few.Top, few.Traffic = r.Top.First(e.fit), r.Traffic.busiest(e.fit, watched)
		if body, err := e.compress(&few); err != nil || len(body) <= maxReport || e.fit == 0 {
			return body, err
		}
	}
}

func (e *encoder) compress(r *report) ([]byte, error) {
	var body bytes.Buffer
	e.zip.Reset(&body)
	if err := gob.NewEncoder(e.zip).Encode(r); err != nil {
		return nil, err
	}
	err := e.zip.Close()
	return body.Bytes(), err
}

func decode(body []byte) (*report, error) {
	zip, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	r := &report{Traffic: newTraffic(0)}
	if err := gob.NewDecoder(zip).Decode(r); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(slices.Concat(r.Top.Refused, r.Top.Shadow, r.Top.Unmatched), func(t top.Tally) bool { return t.Step <= 0 }) {
		return nil, errors.New("a key's counts have no step")
	}
	return r, nil
}
