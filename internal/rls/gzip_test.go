package rls

import (
	"bytes"
	stdgzip "compress/gzip"
	"strings"
	"testing"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding/gzip"
)

func TestGzipCallsAreLimitedLikeOthers(t *testing.T) {
	const overhead = 27 // of a large message, besides its value
	s := newFixture(t, twoADay)
	conn := s.dial()
	call := func(valueSize int, options ...grpc.CallOption) rlsv3.RateLimitResponse_Code {
		response, err := invoke(t, conn, encode(t, newRequest(t, "user="+strings.Repeat("x", valueSize))), options...)
		require.NoError(t, err)
		return response.GetOverallCode()
	}
	zipped := grpc.UseCompressor(gzip.Name)
	for _, size := range []int{2, smallMessage - 24, 3 * smallMessage, MaxMessageBytes - overhead} {
		assert.Equal(t, []rlsv3.RateLimitResponse_Code{ok, ok, over}, []rlsv3.RateLimitResponse_Code{call(size, zipped), call(size), call(size, zipped)}, size)
	}
	assert.Empty(t, s.rejections())

	assert.Equal(t, over, call(MaxMessageBytes-overhead+1, zipped))
	assert.Equal(t, []string{reasonTooLarge}, s.rejections())
	assert.Zero(t, s.uploads.used)
}

func TestGzipIsInflatedNoFurtherThanTheBound(t *testing.T) {
	var member bytes.Buffer
	writer := stdgzip.NewWriter(&member)
	_, _ = writer.Write(make([]byte, 1<<20))
	require.NoError(t, writer.Close())
	var budget uploads

	gibibyte := bytes.NewReader(bytes.Repeat(member.Bytes(), 1<<10))
	_, _, err := inflate(t.Context(), &budget, gibibyte)
	require.ErrorIs(t, err, errMessageSize)
	assert.Greater(t, gibibyte.Len(), 1000*member.Len())

	for _, broken := range [][]byte{nil, []byte("not gzip at all"), member.Bytes()[:member.Len()-1]} {
		_, _, err = inflate(t.Context(), &budget, bytes.NewReader(broken))
		require.ErrorIs(t, err, errMalformed)
	}
	assert.Zero(t, budget.used)
}
