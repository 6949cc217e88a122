package table

import (
	"encoding/binary"
	"errors"
	"time"
)

// Note returns the record of a row that the service keeps for itself. Its text may be any bytes, and is read as the row's group.
func Note(value, text string, expires time.Time) Record {
	terms := binary.AppendUvarint(appendField(nil, text), uint64(max(expires.UnixMilli(), 1)))
	return Record(appendField(appendField(nil, value), string(terms)))
}

// Value returns the value of the row that the record sets or removes.
func (r Record) Value() string { return r.value() }

// Cut takes the first of some records that were stored one after another.
func Cut(records string) (first Record, rest string, err error) {
	first, rest = cutRecord(records)
	if !first.whole() {
		return "", "", errors.New("a stored row is damaged")
	}
	return first, rest, nil
}
