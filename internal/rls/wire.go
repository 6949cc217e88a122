package rls

import (
	"slices"

	"github.com/VictoriaMetrics/easyproto"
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

// fields reads an encoded message one field at a time. A group, which proto3 does not have, is malformed.
type fields struct {
	rest      []byte
	malformed bool

	// The current field.
	field  easyproto.FieldContext
	tag    tag    // 0 for a number of fixed size, of which a request has none
	number uint64 // of a varint
	bytes  []byte // of a nested field
}

func (f *fields) next() bool {
	if len(f.rest) == 0 {
		return false
	}
	var err error
	f.rest, err = f.field.NextField(f.rest)
	if err != nil || !protowire.Number(f.field.FieldNum).IsValid() {
		f.malformed = true
		return false
	}
	f.tag = 0
	if bytes, ok := f.field.Bytes(); ok {
		f.tag, f.bytes = tag(f.field.FieldNum)<<3|nested, bytes
	} else if number, ok := f.field.Uint64(); ok {
		f.tag, f.number = tag(f.field.FieldNum)<<3|varint, number
	}
	return true
}

// text is the current field as a string that shares the message's memory, which must therefore never change.
func (f *fields) text() string {
	text, _ := f.field.String()
	return text
}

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
