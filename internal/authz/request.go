package authz

import (
	"github.com/VictoriaMetrics/easyproto"

	"envoy-rls/internal/feed"
)

// A CheckRequest is read field by field, since the generated code rejects a string that is not UTF-8, and after an error
// Envoy may let the request through. It would also copy every header.

// The fields of CheckRequest and of the messages in it.
const (
	checkAttributes = 1

	contextSource    = 1
	contextRequest   = 4
	contextExtension = 10
	contextMetadata  = 11

	requestHTTP = 2

	peerAddress   = 1
	peerPrincipal = 4
	addressSocket = 1
	socketAddress = 2

	pairKey   = 1
	pairValue = 2
)

// check is the parts of a CheckRequest, as slices of it.
type check struct {
	peerAddress, peerName string
	http, metadata        []byte // encoded

	// Its context extensions.
	domain, hops, jwtPayload string
	sends                    feed.Setup
}

func readCheck(message []byte) (c check, ok bool) {
	attributes, _, err := easyproto.GetMessageData(message, checkAttributes)
	f := fields{rest: attributes}
	for f.next() {
		switch f.FieldNum {
		case contextSource:
			c.peerAddress, _, _ = easyproto.GetString(within(within(f.bytes(), peerAddress), addressSocket), socketAddress)
			c.peerName, _, _ = easyproto.GetString(f.bytes(), peerPrincipal)
		case contextRequest:
			c.http = within(f.bytes(), requestHTTP)
		case contextMetadata:
			c.metadata = f.bytes()
		case contextExtension:
			c.extension(pair(f.bytes()))
		}
	}
	return c, err == nil && !f.malformed
}

func (c *check) extension(name, value string) {
	switch name {
	case feed.DomainExtension:
		c.domain = value
	case feed.HopsKey:
		c.hops = value
	case feed.PayloadExtension:
		c.jwtPayload = value
	case feed.SetupExtension:
		c.sends = feed.Setup(value)
	}
}

// fields reads an encoded message one field at a time.
type fields struct {
	easyproto.FieldContext
	rest      []byte
	malformed bool
}

func (f *fields) next() bool {
	if len(f.rest) == 0 {
		return false
	}
	var err error
	f.rest, err = f.NextField(f.rest)
	f.malformed = err != nil
	return !f.malformed
}

// bytes and text are empty for a field of another type. They share the message's memory.
func (f *fields) bytes() []byte {
	b, _ := f.Bytes()
	return b
}

func (f *fields) text() string {
	text, _ := f.String()
	return text
}

// within returns a nested message, or nil if there is none.
func within(message []byte, field uint32) []byte {
	nested, _, _ := easyproto.GetMessageData(message, field)
	return nested
}

// pair reads an entry of a map of strings, or a HeaderValue.
func pair(message []byte) (key, value string) {
	for f := (fields{rest: message}); f.next(); {
		switch f.FieldNum {
		case pairKey:
			key = f.text()
		case pairValue:
			value = f.text()
		}
	}
	return key, value
}
