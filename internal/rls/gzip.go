package rls

import (
	"context"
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
		return nil, nil, readError(err)
	}
	defer plain.(io.Closer).Close() // It goes back to its pool.
	size := 0
	return budget.read(ctx, 1, func() ([]byte, bool, error) {
		piece, err := io.ReadAll(io.LimitReader(plain, smallMessage))
		size += len(piece)
		switch {
		case err != nil:
			return nil, false, readError(err)
		case size > MaxMessageBytes:
			return nil, false, errMessageSize
		default:
			return piece, len(piece) < smallMessage, nil
		}
	})
}
