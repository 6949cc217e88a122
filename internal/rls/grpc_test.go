package rls

import (
	"bytes"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"envoy-rls/internal/limits"
)

// invoke sends any bytes as the request.
func invoke(t *testing.T, conn *grpc.ClientConn, message []byte, options ...grpc.CallOption) (*rlsv3.RateLimitResponse, error) {
	response := new(rlsv3.RateLimitResponse)
	options = append(options, grpc.ForceCodecV2(codec{encoding.GetCodecV2("proto")}))
	return response, conn.Invoke(t.Context(), rlsv3.RateLimitService_ShouldRateLimit_FullMethodName, mem.SliceBuffer(message), response, options...)
}

func TestWhateverAHeaderCanHoldIsLimited(t *testing.T) {
	conn := newFixture(t, twoADay).dial()
	for _, value := range []string{"caf\xe9", "caf\xe8", "caf\uFFFD", "a\x00b", strings.Repeat("\xff", 60<<10)} {
		stand := strings.Repeat("?", len(value))
		request := newRequest(t, slices.Concat([]string{"user=" + stand}, slices.Repeat([]string{"other=" + stand}, 99))...)
		message := bytes.ReplaceAll(encode(t, request), []byte(stand), []byte(value))
		for _, want := range []rlsv3.RateLimitResponse_Code{ok, ok, over} {
			response, err := invoke(t, conn, message)
			require.NoError(t, err)
			assert.Equal(t, want, response.GetOverallCode(), "%.10q", value)
			assert.Len(t, response.GetStatuses(), 100)
		}
	}
}

func TestACallPastABoundIsRefusedAndNotFailed(t *testing.T) {
	withSize := func(size int) []string { // The rest of the message takes 27 bytes.
		return []string{"user=" + strings.Repeat("x", size-27)}
	}
	for bound, c := range map[string]struct {
		most        int
		descriptors func(n int) []string
	}{
		"bytes":       {MaxMessageBytes, withSize},
		"descriptors": {limits.MaxDescriptors, func(n int) []string { return slices.Repeat([]string{"a=1"}, n) }},
		"entries":     {MaxEntries, func(n int) []string { return []string{strings.Repeat(",a=1", n)[1:]} }},
	} {
		s := newFixture(t, twoADay)
		conn := s.dial()
		past := encode(t, newRequest(t, c.descriptors(c.most+1)...))
		response, err := invoke(t, conn, past)
		require.NoError(t, err)
		assertJSON(t, fmt.Sprintf(`{"overallCode": "OVER_LIMIT", "dynamicMetadata": {"reason": "too_large", "limit": "a call may have %d %s"}}`,
			c.most, bound), response)

		response, err = invoke(t, conn, encode(t, newRequest(t, c.descriptors(c.most)...)))
		require.NoError(t, err)
		assert.Equal(t, ok, response.GetOverallCode(), bound)
		assert.Equal(t, []string{reasonTooLarge}, s.rejections())
	}
}

func TestShadowModeDoesNotRefuseALargeCall(t *testing.T) {
	s := newFixture(t, twoADay)
	s.Shadow = true
	assert.Equal(t, ok, s.call(slices.Repeat([]string{"a=1"}, limits.MaxDescriptors+1)...).GetOverallCode())
}

func TestConcurrentCallsGetTheirOwnAnswers(t *testing.T) {
	client := rlsv3.NewRateLimitServiceClient(newFixture(t, twoADay).dial())
	var callers sync.WaitGroup
	for caller := range 64 {
		request := newRequest(t, append(slices.Repeat([]string{"other=1"}, caller), fmt.Sprint("user=u", caller))...)
		callers.Go(func() {
			for _, want := range []rlsv3.RateLimitResponse_Code{ok, ok, over, over} {
				response, err := client.ShouldRateLimit(t.Context(), request)
				assert.NoError(t, err)
				assert.Equal(t, want, response.GetOverallCode())
				assert.Len(t, response.GetStatuses(), caller+1)
			}
		})
	}
	callers.Wait()
}

func TestBrokenStreamsGetClearErrors(t *testing.T) {
	conn := newFixture(t, twoADay).dial()
	_, err := invoke(t, conn, nil)
	assert.ErrorContains(t, err, "no domain")

	stream, err := conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, rlsv3.RateLimitService_ShouldRateLimit_FullMethodName)
	require.NoError(t, err)
	require.NoError(t, stream.CloseSend())
	assert.Equal(t, codes.InvalidArgument, status.Code(stream.RecvMsg(new(rlsv3.RateLimitResponse))))
}

func TestFrequentPingsOnAnIdleConnectionAreAnswered(t *testing.T) {
	conn, err := net.Dial("tcp", newFixture(t, twoADay).dial().Target())
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Write([]byte(http2.ClientPreface))
	require.NoError(t, err)
	framer := http2.NewFramer(conn, conn)
	require.NoError(t, framer.WriteSettings())
	for range 10 {
		require.NoError(t, framer.WritePing(false, [8]byte{}))
		for answered := false; !answered; {
			frame, err := framer.ReadFrame()
			require.NoError(t, err)
			require.NotEqual(t, http2.FrameGoAway, frame.Header().Type)
			answered = frame.Header().Type == http2.FramePing
		}
	}
}
