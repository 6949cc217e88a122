package script

import (
	"encoding/base64"
	"encoding/binary"

	"envoy-rls/internal/limits"
)

// record is a kind of key. Its tag is in every such key, so that a later format can live beside this one.
type record uint8

const (
	counterRecord record = iota
	leasesRecord         // or with a request, one reservation
	deliveriesRecord
)

var tags = [...]string{counterRecord: "rl1:", leasesRecord: "ra1:", deliveriesRecord: "rd1:"}

// keyName says what a key holds.
type keyName struct {
	counter limits.CounterID
	request limits.RequestID
	record  record
}

// Key returns the Redis key of a counter.
func Key(prefix string, counter limits.CounterID) string {
	return string(keyName{counter: counter}.append(make([]byte, 0, 64), prefix))
}

// append writes the key. A counter's other records have its whole key as their hash tag, and so are in the same slot. A
// prefix with a tag of its own puts all keys in one.
func (n keyName) append(b []byte, prefix string) []byte {
	b = append(append(b, prefix...), tags[n.record]...)
	if n.record == counterRecord {
		return base64.RawURLEncoding.AppendEncode(b, n.counter[:])
	}
	b = append(keyName{counter: n.counter}.append(append(b, '{'), prefix), '}')
	if n.request == 0 {
		return b
	}
	var id [8]byte
	binary.LittleEndian.PutUint64(id[:], uint64(n.request))
	return base64.RawURLEncoding.AppendEncode(b, id[:])
}
