package rlqs

import (
	"errors"
	"maps"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/VictoriaMetrics/easyproto"
	"google.golang.org/protobuf/encoding/protowire"

	"envoy-rls/internal/limits"
)

// Messages are read and written field by field. The generated code would hold a whole report in memory, and reject all
// of it for one value that is not UTF-8, which Envoy copies from a client's header and then repeats in every report.

// The fields of RateLimitQuotaUsageReports and of the messages in it.
const (
	reportsDomain = 1
	reportsUsage  = 2

	usageID      = 1
	usageElapsed = 2
	usageAllowed = 3
	usageDenied  = 4

	idEntry    = 1
	entryKey   = 1
	entryValue = 2

	durationSeconds = 1
	durationNanos   = 2
)

// The fields of RateLimitQuotaResponse and of the messages in it.
const (
	responseAction = 1

	actionID         = 1
	actionAssignment = 2
	actionAbandon    = 3

	assignmentLife     = 2
	assignmentStrategy = 3

	strategyBlanket = 1 // 0 allows all, and 1 denies all
	strategyTokens  = 3

	tokensMax      = 1
	tokensPerFill  = 2
	tokensInterval = 3
	wrapperValue   = 1
)

var (
	errMalformed = errors.New("the message is not a RateLimitQuotaUsageReports")
	errEntries   = errors.New("a bucket has too many entries")
)

// usage is one bucket's part of a report.
type usage struct {
	id      string         // a BucketId, encoded with its entries in order
	entries []limits.Entry // by key
	// deaf says that the ID is not UTF-8. Envoy cannot read a response that names it, and resets the stream.
	deaf            bool
	excess          bool // it came after the first [MaxMessageBytes] of its message
	elapsed         time.Duration
	allowed, denied uint64
}

// seconds is how long the report covers. Envoy cuts that to whole seconds, and the time since the last report gives the rest.
func (u usage) seconds(last, now time.Time) float64 {
	if last.IsZero() || u.elapsed%time.Second != 0 {
		return u.elapsed.Seconds()
	}
	return min(max(now.Sub(last), u.elapsed), u.elapsed+time.Second).Seconds()
}

// field is a varint or a nested field. Any other has only its number.
type field struct {
	number protowire.Number
	varint uint64
	bytes  []byte
}

func eachField(message []byte, take func(field) error) (err error) {
	var next easyproto.FieldContext
	for len(message) > 0 {
		message, err = next.NextField(message)
		f := field{number: protowire.Number(next.FieldNum)}
		if err != nil || !f.number.IsValid() {
			return errMalformed
		}
		f.varint, _ = next.Uint64()
		f.bytes, _ = next.Bytes()
		if err := take(f); err != nil {
			return err
		}
	}
	return nil
}

// mostRequests keeps sums of what reports claim far from overflowing.
const mostRequests = 1 << 32

// decodeUsage returns a usage that shares no memory with the message.
func decodeUsage(message []byte) (u usage, err error) {
	values := map[string]string{}
	err = eachField(message, func(f field) error {
		switch f.number {
		case usageID:
			return eachField(f.bytes, func(f field) error { return decodeEntry(f, values) })
		case usageElapsed:
			return eachField(f.bytes, func(f field) error {
				switch f.number {
				case durationSeconds:
					u.elapsed = time.Duration(min(max(int64(f.varint), 0), math.MaxInt32))*time.Second + u.elapsed%time.Second
				case durationNanos:
					u.elapsed = u.elapsed.Truncate(time.Second) + time.Duration(f.varint%uint64(time.Second))
				}
				return nil
			})
		case usageAllowed:
			u.allowed = min(f.varint, mostRequests)
		case usageDenied:
			u.denied = min(f.varint, mostRequests)
		}
		return nil
	})
	var id []byte
	for _, key := range slices.Sorted(maps.Keys(values)) {
		u.entries = append(u.entries, limits.Entry{Key: key, Value: values[key]})
		u.deaf = u.deaf || !utf8.ValidString(key) || !utf8.ValidString(values[key])
		id = nested(id, idEntry, nested(nested(nil, entryKey, key), entryValue, values[key]))
	}
	u.id = string(id)
	return u, err
}

func decodeEntry(f field, values map[string]string) error {
	if f.number != idEntry {
		return nil
	}
	var key, value string
	err := eachField(f.bytes, func(f field) error {
		switch f.number {
		case entryKey:
			key = string(f.bytes)
		case entryValue:
			value = string(f.bytes)
		}
		return nil
	})
	values[key] = value
	if len(values) > MaxBucketEntries {
		return errEntries
	}
	return err
}

// action is one bucket's part of a response.
type action struct {
	id string
	assignment
	life    time.Duration
	refill  bool // the token bucket starts full, whatever the last one held
	abandon bool
}

// responseBytes is how many bytes of IDs make a response. Envoy copies its table of buckets for each, so they are large.
const responseBytes = 2 * MaxBucketBytes

// fillSeconds is the fill_interval of every token bucket that refills. Envoy fills evenly whatever it is, misses a change in it, and
// takes only whole tokens, so one long interval serves for rates from 0.001 to four million a second.
const fillSeconds = 1000

// leastRate is as near as Envoy's token bucket comes to not refilling: a token a year.
const (
	yearSeconds = 365 * 24 * 60 * 60
	leastRate   = 1.0 / yearSeconds
)

func encodeResponse(actions []action) (response []byte) {
	var one []byte
	add := func(id string, kind protowire.Number, content []byte) {
		one = nested(nested(one[:0], actionID, id), kind, content)
		response = nested(response, responseAction, one)
	}
	for _, a := range actions {
		if a.abandon {
			add(a.id, actionAbandon, nil)
			continue
		}
		// A token bucket that follows a blanket rule starts full. Envoy's workers see only the outcome of a whole response.
		if a.refill {
			add(a.id, actionAssignment, denyAll.encode(a.life))
		}
		add(a.id, actionAssignment, a.encode(a.life))
	}
	return response
}

func (a assignment) encode(lasts time.Duration) []byte {
	var strategy, life []byte
	switch perFill := math.Round(a.rate * fillSeconds); {
	case a.rate == 0:
		strategy = number(nil, strategyBlanket, 1)
	case perFill > math.MaxUint32: // More than any proxy can serve.
		strategy = number(nil, strategyBlanket, 0)
	default:
		interval := uint64(fillSeconds)
		if a.rate == leastRate {
			interval = yearSeconds
		}
		bucket := number(nil, tokensMax, uint64(min(a.depth, math.MaxUint32)))
		bucket = nested(bucket, tokensPerFill, number(nil, wrapperValue, uint64(max(perFill, 1))))
		strategy = nested(nil, strategyTokens, nested(bucket, tokensInterval, number(nil, durationSeconds, interval)))
	}
	if !a.lapsed {
		life = number(nil, durationSeconds, uint64(lasts/time.Second))
	}
	return nested(nested(nil, assignmentLife, life), assignmentStrategy, strategy)
}

func nested[T string | []byte](message []byte, n protowire.Number, content T) []byte {
	return append(protowire.AppendVarint(protowire.AppendTag(message, n, protowire.BytesType), uint64(len(content))), content...)
}

func number(message []byte, n protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(message, n, protowire.VarintType), value)
}
