package rlqs

import (
	"bufio"
	"encoding/binary"
	"io"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"envoy-rls/internal/grpcstream"
)

// reports reads a stream's messages a field at a time, so that one of any size takes the memory of one bucket.
type reports struct {
	stream  grpcstream.Stream
	message grpcstream.Message
	buffer  *bufio.Reader // over message
}

func newReports(stream grpcstream.Stream) *reports {
	r := &reports{stream: stream}
	r.buffer = bufio.NewReader(&r.message)
	return r
}

// nextMessage returns io.EOF when the proxy has ended the stream.
func (r *reports) nextMessage() (err error) {
	r.message, err = grpcstream.Next(r.stream)
	if r.message.Compressed {
		return errCompressed
	}
	return err
}

// size is that of the current message.
func (r *reports) size() int { return int(r.message.Size) }

// position is how much of the current message has been read. At its size, the message has no more fields.
func (r *reports) position() int { return int(r.message.Size-r.message.Left) - r.buffer.Buffered() }

// nextField returns the next field of the current message, with its bytes if it is nested. One that has more than
// [MaxBucketBytes] is passed over, and reported as too large.
func (r *reports) nextField() (f field, tooLarge bool, err error) {
	tag, err := binary.ReadUvarint(r.buffer)
	if err != nil {
		return f, false, errMalformed
	}
	var size uint64
	number, kind := protowire.DecodeTag(tag)
	switch kind {
	case protowire.VarintType:
		_, err = binary.ReadUvarint(r.buffer)
	case protowire.Fixed32Type:
		size = 4
	case protowire.Fixed64Type:
		size = 8
	case protowire.BytesType:
		f.number = number
		size, err = binary.ReadUvarint(r.buffer)
	default:
		err = errMalformed
	}
	switch {
	case err != nil, !number.IsValid(), size > math.MaxInt32:
		return f, false, errMalformed
	case size > MaxBucketBytes:
		_, err = r.buffer.Discard(int(size))
	default:
		f.bytes = make([]byte, size)
		_, err = io.ReadFull(r.buffer, f.bytes)
	}
	if err != nil {
		return f, false, errMalformed
	}
	return f, size > MaxBucketBytes, nil
}
