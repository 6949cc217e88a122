// Package grpcstream reads a gRPC call's messages piece by piece, as they arrive. It knows nothing of what they hold.
//
// The usual way in, through a codec, shows a message only once all of it is in memory, and fails the call if it is too large. A
// service that reads this way can bound its memory, and choose its own answer to such a message.
package grpcstream

import (
	"context"
	"encoding/binary"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
)

// Stream is how grpc-go itself reads a call. It does not promise these methods; if a new version changes them, every test of a
// call fails. Once the caller has left, their errors have a gRPC status.
type Stream interface {
	ReadMessageHeader(header []byte) error
	Read(size int) (mem.BufferSlice, error)
}

// Of returns the stream of the call that a handler's context is for.
func Of(ctx context.Context) Stream { return grpc.ServerTransportStreamFromContext(ctx).(Stream) }

// Message is a message of which only the header has been read. A stream that ends within it gives [io.ErrUnexpectedEOF].
type Message struct {
	Size       uint32
	Left       uint32 // the bytes that are yet to be read
	Compressed bool

	stream Stream
}

// Next begins a stream's next message, or returns [io.EOF] if there is none.
func Next(s Stream) (Message, error) {
	var header [5]byte // whether it is compressed, then its size
	if err := s.ReadMessageHeader(header[:]); err != nil {
		return Message{}, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	return Message{Size: size, Left: size, Compressed: header[0] != 0, stream: s}, nil
}

// Take returns the next piece, of that many bytes or all that are left. It is the caller's to keep.
func (m *Message) Take(most int) ([]byte, error) {
	buffers, err := m.next(most)
	defer buffers.Free()
	return buffers.Materialize(), err
}

// Read implements [io.Reader], which ends with the message.
func (m *Message) Read(p []byte) (int, error) {
	if m.Left == 0 {
		return 0, io.EOF
	}
	buffers, err := m.next(len(p))
	defer buffers.Free()
	return buffers.CopyTo(p), err
}

func (m *Message) next(most int) (mem.BufferSlice, error) {
	size := min(uint32(most), m.Left)
	buffers, err := m.stream.Read(int(size))
	if errors.Is(err, io.EOF) {
		return nil, io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, err
	}
	m.Left -= size
	return buffers, nil
}
