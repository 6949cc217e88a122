package rls

import (
	"slices"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
)

// The two messages of the API are read and written field by field. Besides being faster, that is the only way to accept
// invalid UTF-8, which Envoy copies from clients' headers into descriptors and the generated code rejects.

// tag is a field's number and wire type, as they are on the wire.
type tag uint64

const (
	varint = tag(protowire.VarintType)
	nested = tag(protowire.BytesType) // a message, a string or bytes
)

// fields reads an encoded message one field at a time.
type fields struct {
	rest      []byte
	malformed bool

	// The current field.
	tag    tag
	number uint64 // of a varint
	bytes  []byte // of a nested field
}

func (f *fields) next() bool {
	if len(f.rest) == 0 {
		return false
	}
	number, kind, n := protowire.ConsumeTag(f.rest)
	if n < 0 || !number.IsValid() {
		f.malformed = true
		return false
	}
	f.tag, f.rest = tag(protowire.EncodeTag(number, kind)), f.rest[n:]
	switch kind {
	case protowire.VarintType:
		f.number, n = protowire.ConsumeVarint(f.rest)
	case protowire.BytesType:
		f.bytes, n = protowire.ConsumeBytes(f.rest)
	default:
		n = protowire.ConsumeFieldValue(number, kind, f.rest)
	}
	if n < 0 {
		f.malformed = true
		return false
	}
	f.rest = f.rest[n:]
	return true
}

// text is the current field as a string that shares the message's memory, which must therefore never change.
func (f *fields) text() string { return unsafe.String(unsafe.SliceData(f.bytes), len(f.bytes)) }

func (f *fields) err() error {
	if f.malformed {
		return errMalformed
	}
	return nil
}

// appendNumber leaves out a zero, as proto3 does. All of the response's tags take one byte.
func appendNumber(b []byte, t tag, n uint64) []byte {
	if n == 0 {
		return b
	}
	return protowire.AppendVarint(append(b, byte(t)), n)
}

func appendText(b []byte, t tag, text string) []byte {
	if text == "" {
		return b
	}
	return protowire.AppendString(append(b, byte(t)), text)
}

// begin opens a nested field, and returns where its content starts, which end needs to close it.
func begin(b []byte, t tag) (_ []byte, start int) { return append(b, byte(t), 0), len(b) + 2 }

func end(b []byte, start int) []byte {
	size := uint64(len(b) - start)
	if more := protowire.SizeVarint(size) - 1; more > 0 {
		b = slices.Insert(b, start, make([]byte, more)...)
	}
	protowire.AppendVarint(b[:start-1], size)
	return b
}
