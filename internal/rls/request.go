package rls

import "envoy-rls/internal/limits"

// The fields of RateLimitRequest and of the messages in it.
const (
	requestDomain     = 1<<3 | nested
	requestDescriptor = 2<<3 | nested
	requestHits       = 3<<3 | varint

	descriptorEntry    = 1<<3 | nested
	descriptorLimit    = 2<<3 | nested
	descriptorHits     = 3<<3 | nested
	descriptorNegative = 4<<3 | varint

	entryKey   = 1<<3 | nested
	entryValue = 2<<3 | nested

	overrideAmount     = 1<<3 | varint
	overrideUnit       = 2<<3 | varint
	overrideMultiplier = 3<<3 | nested

	wrapperValue = 1<<3 | varint
)

// SettleMark is in every encoded request that has a settle: the entry's key, with its tag and length.
var SettleMark = appendText(nil, entryKey, limits.SettleKey)

// request is a decoded RateLimitRequest.
type request struct {
	limits.Call
	entries []limits.Entry // of all the descriptors
}

// decode overwrites r. Its strings are slices of message, which must not change afterwards.
func (r *request) decode(message []byte) error {
	*r = request{Call: limits.Call{Descriptors: r.Descriptors[:0]}, entries: r.entries[:0]}
	f := fields{rest: message}
	for f.next() {
		switch f.tag {
		case requestDomain:
			r.Domain = f.text()
		case requestHits:
			r.Cost = uint64(uint32(f.number))
		case requestDescriptor:
			if err := r.addDescriptor(f.bytes); err != nil {
				return err
			}
		default: // Unknown, and skipped.
		}
	}
	r.GroupByBackend()
	return f.err()
}

func (r *request) addDescriptor(message []byte) (err error) {
	if len(r.Descriptors) == limits.MaxDescriptors {
		return errDescriptors
	}
	var d limits.Descriptor
	first := len(r.entries)
	f := fields{rest: message}
	for f.next() {
		switch f.tag {
		case descriptorEntry:
			err = r.addEntry(f.bytes)
		case descriptorLimit:
			err = decodeOverride(f.bytes, &d.Limit)
		case descriptorHits:
			d.OwnCost, err = true, decodeWrapper(f.bytes, &d.Cost)
		case descriptorNegative:
			d.Refund = f.number != 0
		default: // Unknown, and skipped.
		}
		if err != nil {
			return err
		}
	}
	d.Entries = r.entries[first:len(r.entries):len(r.entries)]
	r.Descriptors = append(r.Descriptors, d)
	return f.err()
}

func (r *request) addEntry(message []byte) error {
	if len(r.entries) == MaxEntries {
		return errEntries
	}
	var e limits.Entry
	f := fields{rest: message}
	for f.next() {
		switch f.tag {
		case entryKey:
			e.Key = f.text()
		case entryValue:
			e.Value = f.text()
		default: // Unknown, and skipped.
		}
	}
	r.entries = append(r.entries, e)
	return f.err()
}

func decodeOverride(message []byte, rate *limits.Rate) error {
	f := fields{rest: message}
	for f.next() {
		switch f.tag {
		case overrideAmount:
			rate.Amount = uint64(uint32(f.number))
		case overrideUnit:
			rate.Unit = limits.UnitNumbered(int32(f.number))
		case overrideMultiplier:
			if err := decodeWrapper(f.bytes, &rate.Multiplier); err != nil {
				return err
			}
		default: // Unknown, and skipped.
		}
	}
	return f.err()
}

func decodeWrapper[N uint32 | uint64](message []byte, value *N) error {
	f := fields{rest: message}
	for f.next() {
		if f.tag == wrapperValue {
			*value = N(f.number)
		}
	}
	return f.err()
}
