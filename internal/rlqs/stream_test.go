package rlqs

import (
	"context"
	"io"
	"net"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	rlqsv3 "github.com/envoyproxy/go-control-plane/envoy/service/rate_limit_quota/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"envoy-rls/internal/config/configtest"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/fleet/board"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/membackend"
	"envoy-rls/internal/rls"
	"envoy-rls/internal/testenv"
)

type (
	reportMessage = rlqsv3.RateLimitQuotaUsageReports
	bucketUsage   = rlqsv3.RateLimitQuotaUsageReports_BucketQuotaUsage
	bucketAction  = rlqsv3.RateLimitQuotaResponse_BucketAction
)

// served is a service on a gRPC port, and a client of the generated code.
type served struct {
	*Service
	t      *testing.T
	client rlqsv3.RateLimitQuotaServiceClient

	mu      sync.Mutex
	reasons map[string]int
}

const twoKeys = `
domain: mesh
descriptors:
  - {key: tenant, rate_limit: {requests_per_unit: 300, unit: second}}
  - {key: zone, descriptors: [{key: app, rate_limit: {requests_per_unit: 1000, unit: year}}]}
`

func serve(t *testing.T) *served {
	s := &served{t: t, reasons: map[string]int{}}
	core := engine.New(engine.Options{Store: membackend.New(membackend.DefaultSize, nil)})
	core.SetRules(configtest.Rules(t, "rules.yaml", twoKeys))
	s.Service = NewService(Options{
		Engine: core, Callers: new(Callers), HasRules: func() bool { return true }, Logger: zap.NewNop(),
		Boards: func(string) board.Board { return board.NewMemory() },
		Degraded: func(reason string) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.reasons[reason]++
		},
	})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { s.Run(t.Context()) })

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer(rls.ServerOptions()...)
	s.Register(server)
	t.Cleanup(server.Stop)
	running.Go(func() { _ = server.Serve(listener) })
	s.client = rlqsv3.NewRateLimitQuotaServiceClient(testenv.Dial(t, listener.Addr().String()))
	return s
}

func (s *served) heard(reason string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reasons[reason]
}

type clientStream struct {
	rlqsv3.RateLimitQuotaService_StreamRateLimitQuotasClient
	t *testing.T
}

func (s *served) open() clientStream {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	s.t.Cleanup(cancel)
	stream, err := s.client.StreamRateLimitQuotas(ctx)
	require.NoError(s.t, err)
	return clientStream{stream, s.t}
}

func used(allowed uint64, entries ...string) *bucketUsage {
	u := &bucketUsage{BucketId: &rlqsv3.BucketId{Bucket: map[string]string{}}, NumRequestsAllowed: allowed, TimeElapsed: durationpb.New(5 * time.Second)}
	for i := 0; i < len(entries); i += 2 {
		u.BucketId.Bucket[entries[i]] = entries[i+1]
	}
	return u
}

// ask reports buckets, and returns the action for each by its tenant.
func (c clientStream) ask(usages ...*bucketUsage) map[string]*bucketAction {
	go func() { _ = c.Send(&reportMessage{Domain: "mesh", BucketQuotaUsages: usages}) }() // Recv has the error.
	return c.await(len(usages))
}

func (c clientStream) await(count int) map[string]*bucketAction {
	actions := map[string]*bucketAction{}
	for len(actions) < count {
		response, err := c.Recv()
		require.NoError(c.t, err)
		require.NoError(c.t, response.ValidateAll())
		for _, a := range response.GetBucketAction() {
			actions[a.GetBucketId().GetBucket()["tenant"]] = a
		}
	}
	return actions
}

// raw is a report that is sent as these bytes.
func raw(message []byte) *reportMessage {
	m := new(reportMessage)
	m.ProtoReflect().SetUnknown(message)
	return m
}

func rateOf(a *bucketAction) float64 {
	b := a.GetQuotaAssignmentAction().GetRateLimitStrategy().GetTokenBucket()
	return float64(b.GetTokensPerFill().GetValue()) / b.GetFillInterval().AsDuration().Seconds()
}

func TestAssignmentsOnTheWire(t *testing.T) {
	t.Parallel()
	stream := serve(t).open()
	a := stream.ask(used(1, "tenant", "acme"))["acme"]
	assert.InDelta(t, 300, rateOf(a), 0.001)
	assert.EqualValues(t, 301, a.GetQuotaAssignmentAction().GetRateLimitStrategy().GetTokenBucket().GetMaxTokens())
	assert.Equal(t, time.Minute, a.GetQuotaAssignmentAction().GetAssignmentTimeToLive().AsDuration())

	strategy := func(u *bucketUsage) *typev3.RateLimitStrategy {
		for {
			if a := stream.ask(u)[""]; proto.Equal(a.GetBucketId(), u.GetBucketId()) {
				return a.GetQuotaAssignmentAction().GetRateLimitStrategy()
			}
		}
	}
	assert.Equal(t, &typev3.RateLimitStrategy_BlanketRule_{BlanketRule: typev3.RateLimitStrategy_ALLOW_ALL}, strategy(used(1, "zone", "a")).GetStrategy())
	assert.Equal(t, typev3.RateLimitStrategy_DENY_ALL, strategy(used(1000, "app", "b", "zone", "a")).GetBlanketRule())

	require.NoError(t, stream.CloseSend())
	_, err := stream.Recv()
	assert.ErrorIs(t, err, io.EOF)
}

func TestAPartOnTheWireStartsFullAndDoesNotRefill(t *testing.T) {
	t.Parallel()
	stream, u := serve(t).open(), used(200, "app", "b", "zone", "a")
	u.TimeElapsed.Seconds = 30
	require.NoError(t, stream.Send(&reportMessage{Domain: "mesh", BucketQuotaUsages: []*bucketUsage{u}}))
	response, err := stream.Recv()
	require.NoError(t, err)
	require.NoError(t, response.ValidateAll())
	require.Len(t, response.GetBucketAction(), 2)

	first, second := response.GetBucketAction()[0].GetQuotaAssignmentAction(), response.GetBucketAction()[1].GetQuotaAssignmentAction()
	assert.Equal(t, typev3.RateLimitStrategy_DENY_ALL, first.GetRateLimitStrategy().GetBlanketRule())
	assert.EqualValues(t, 400+400*7/8, second.GetRateLimitStrategy().GetTokenBucket().GetMaxTokens(), "two reports' worth, and most of the rest")
	assert.InDelta(t, 1, rateOf(response.GetBucketAction()[1])*365*24*60*60, 1e-9, "tokens a year")
	assert.Equal(t, 90*time.Second, second.GetAssignmentTimeToLive().AsDuration(), "it outlasts three reports")
}

func TestABucketThatIsNotUTF8IsChargedAndNeverNamed(t *testing.T) {
	t.Parallel()
	s := serve(t)
	entry := func(key, value string) []byte {
		return nested(nil, idEntry, nested(nested(nil, entryKey, key), entryValue, value))
	}
	bad := number(nested(nil, usageID, append(entry("zone", "\xff"), entry("app", "b")...)), usageAllowed, 700)
	stream := s.open()
	require.NoError(t, stream.Send(raw(nested(nested(nil, reportsDomain, "mesh"), reportsUsage, bad))))

	call := &limits.Call{Domain: "mesh", Descriptors: []limits.Descriptor{{Entries: []limits.Entry{{Key: "zone", Value: "\xff"}, {Key: "app", Value: "b"}}}}}
	testenv.Eventually(t, "the charge", func() bool {
		v, err := s.options.Engine.Inspect(call, time.Now())
		return err == nil && v.Outcomes[0].Left == 300
	})
	assert.Contains(t, stream.ask(used(1, "tenant", "acme")), "acme")
	assert.Equal(t, 1, s.heard(invalidText))
}

func TestABadReportEndsItsStreamWithTheCause(t *testing.T) {
	t.Parallel()
	s := serve(t)
	for cause, reports := range map[string][]*reportMessage{
		"must start with a domain": {{BucketQuotaUsages: []*bucketUsage{used(1, "tenant", "a")}}},
		"the same domain":          {{Domain: "mesh"}, {Domain: "other"}},
		"not a RateLimitQuota":     {raw([]byte{0x12, 0x7f, 1})},
	} {
		stream := s.open()
		for _, r := range reports {
			require.NoError(t, stream.Send(r))
		}
		_, err := stream.Recv()
		assert.Equal(t, codes.InvalidArgument, status.Code(err))
		assert.ErrorContains(t, err, cause)
	}
}

func TestStopEndsStreamsAndRefusesNewOnes(t *testing.T) {
	t.Parallel()
	s := serve(t)
	open := s.open()
	open.ask(used(1, "tenant", "acme"))
	s.Stop()
	for _, stream := range []clientStream{open, s.open()} {
		_, err := stream.Recv()
		assert.Equal(t, codes.Unavailable, status.Code(err))
	}
}

func TestAStreamPastTheBoundIsRefused(t *testing.T) {
	t.Parallel()
	s := serve(t)
	known := s.open()
	known.ask(used(1, "tenant", "acme"))
	for range MaxStreams - 1 {
		s.book.open()
	}
	_, err := s.open().Recv()
	assert.Equal(t, codes.ResourceExhausted, status.Code(err))
	assert.Equal(t, 1, s.heard(tooManyStreams))
	assert.InDelta(t, 300, rateOf(known.ask(used(1, "tenant", "acme"))["acme"]), 0.001)
}

func TestAnOversizedReportStillServesKnownBuckets(t *testing.T) {
	t.Parallel()
	s := serve(t)
	stream := s.open()
	stream.ask(used(1, "tenant", "known"))
	s.book.open()

	huge := used(1, "tenant", strings.Repeat("x", MaxMessageBytes))
	require.NoError(t, stream.Send(&reportMessage{BucketQuotaUsages: []*bucketUsage{huge, used(1, "tenant", "new"), used(1, "tenant", "known")}}))
	actions := stream.await(2)
	assert.InDelta(t, 300, rateOf(actions["known"]), 0.001)
	assert.InDelta(t, 150, rateOf(actions["new"]), 0.001, "an even share for each of two streams")
	assert.Equal(t, []int{1, 1, 1}, []int{s.heard(bucketTooLarge), s.heard(messageTooLarge), s.Load().Buckets})
}

// It is not parallel, since it weighs the heap.
func TestPastABoundMemoryStaysFlatAndKnownBucketsKeepTheirShares(t *testing.T) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for reason, c := range map[string]struct{ streams, fill, padding int }{
		tooManyBuckets:  {1, MaxBucketsPerStream, 0},
		tooManyCounters: {3, MaxCounters, 0},
		tooMuchMemory:   {1, MaxBucketMemory / (2 * 50_000), 50_000},
	} {
		s := simulate(t, tenantLimit(tokenLimit), 1, engine.Options{})
		l, heard := s.replicas[0].book, map[string]int{}
		l.degraded = func(reason string) { heard[reason]++ }
		p := s.add(append([]float64{600}, make([]float64, c.streams-1)...)...)
		s.runUntil(1)
		flood := func(from, to int) (last []action) {
			for i := from; i < to; i++ {
				value := strconv.Itoa(i) + strings.Repeat("x", c.padding)
				u := usage{id: "id" + value, entries: []limits.Entry{{Key: "tenant", Value: value}}, allowed: 1}
				last = l.report(p[i%len(p)].stream, "mesh", u, s.now())
			}
			return last
		}
		empty := heap()
		flood(0, c.fill)
		full := heap()
		last := flood(c.fill, 2*c.fill)
		assert.Less(t, heap()-full, (full-empty)/20, reason)
		assert.GreaterOrEqual(t, heard[reason], c.fill, reason)
		assert.InDelta(t, 300/c.streams, last[0].rate, 0.001, "%s: a bucket that is not kept is still limited", reason)

		p[0].report(s.now())
		assert.InDelta(t, 300, p[0].stream.buckets["bucket"].sent.rate, 0.001, reason)
	}
}

func FuzzDecodeUsage(f *testing.F) {
	seed, err := proto.Marshal(used(7, "tenant", "acme", "zone", ""))
	require.NoError(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, message []byte) {
		u, err := decodeUsage(message)
		if err != nil || u.deaf {
			return
		}
		var response rlqsv3.RateLimitQuotaResponse
		require.NoError(t, proto.Unmarshal(encodeResponse([]action{{id: u.id}}), &response))
		assert.Len(t, response.GetBucketAction()[0].GetBucketId().GetBucket(), len(u.entries))
		assert.GreaterOrEqual(t, u.elapsed, time.Duration(0))
	})
}
