package rls

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/gzip"
)

// inflate reads a message that is compressed with gzip. The bounds on size and memory go by what it inflates to.
func inflate(ctx context.Context, budget *uploads, compressed io.Reader) ([]byte, *upload, error) {
	// gRPC would compress the reply too, and a compressor takes far more memory than a reply has bytes.
	_ = grpc.SetSendCompressor(ctx, encoding.Identity) // It fails only if an interceptor has dropped the stream from ctx.
	plain, err := encoding.GetCompressor(gzip.Name).Decompress(compressed)
	if err != nil {
		return nil, nil, inflateError(err)
	}
	defer plain.(io.Closer).Close() // It goes back to its pool.
	size := 0
	return budget.read(ctx, 1, func() ([]byte, bool, error) {
		piece, err := io.ReadAll(io.LimitReader(plain, smallMessage))
		size += len(piece)
		switch {
		case err != nil:
			return nil, false, inflateError(err)
		case size > MaxMessageBytes:
			return nil, false, errMessageSize
		default:
			return piece, len(piece) < smallMessage, nil
		}
	})
}

// inflateError tells broken gzip from a stream that failed.
func inflateError(err error) error {
	if errors.As(err, new(*rejection)) {
		return err
	}
	return errMalformed
}

// messageReader reads the rest of one message from a stream.
type messageReader struct {
	from streamSource
	left int
}

func (r *messageReader) Read(p []byte) (int, error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	piece, err := r.from.take(min(len(p), r.left))
	r.left -= len(piece)
	return copy(p, piece), err
}
