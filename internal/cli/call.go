package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"envoy-rls/internal/certs"
	"envoy-rls/internal/limits"
)

type callFlags struct {
	addr    string
	timeout time.Duration
	cost    *wrapperspb.UInt64Value // nil if not given
	refund  bool
	tls     certs.ClientFlags
}

func newCallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "call DOMAIN DESC...",
		Short: "Make one call to a running service, as Envoy would",
		Long: `Make one ShouldRateLimit call, which spends from the limits like any other.
DESC is key=value[,key=value...]: a request's attributes, or a descriptor for a tree. No end of the
request is reported, so a cost that a response would give is charged at its estimate, and in_flight is skipped.
The exit code is 0 if the call is allowed, and 1 if it is refused or fails.`,
		Example: `  envoy-rls call api method=GET,path=/search,user=u1
  envoy-rls call --addr ratelimit:8081 api tenant=acme,route=search remote_address=192.0.2.7
  envoy-rls call --cost 0 api user=u1    # look without spending`,
		Args: cobra.MinimumNArgs(2),
	}
	var f callFlags
	flags := cmd.Flags()
	flags.StringVar(&f.addr, "addr", "localhost:8081", "the service's gRPC port: host:port or unix:PATH")
	flags.DurationVar(&f.timeout, "timeout", 5*time.Second, "the call's deadline")
	cost := flags.Uint64("cost", 1, "each descriptor's own hits_addend")
	flags.BoolVar(&f.refund, "refund", false, "give the cost back")
	f.tls.Bind(flags)
	out := newPrinter(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		descriptors, err := parseDescriptors(args[1:])
		if err != nil {
			return err
		}
		if flags.Changed("cost") {
			f.cost = wrapperspb.UInt64(*cost)
		}
		response, err := f.send(cmd.Context(), f.request(args[0], descriptors))
		if err != nil {
			return err
		}
		asJSON, err := protojson.Marshal(response)
		if err != nil {
			return err
		}
		allowed := response.GetOverallCode() != rlsv3.RateLimitResponse_OVER_LIMIT
		return out.answer(allowed, json.RawMessage(asJSON), func(w io.Writer) { printResponse(w, descriptors, response) })
	}
	return cmd
}

func (f *callFlags) request(domain string, descriptors []limits.Descriptor) *rlsv3.RateLimitRequest {
	request := &rlsv3.RateLimitRequest{Domain: domain}
	for _, d := range descriptors {
		descriptor := &commonv3.RateLimitDescriptor{HitsAddend: f.cost, IsNegativeHits: f.refund}
		for _, e := range d.Entries {
			descriptor.Entries = append(descriptor.Entries, &commonv3.RateLimitDescriptor_Entry{Key: e.Key, Value: e.Value})
		}
		request.Descriptors = append(request.Descriptors, descriptor)
	}
	return request
}

func (f *callFlags) send(ctx context.Context, request *rlsv3.RateLimitRequest) (*rlsv3.RateLimitResponse, error) {
	configFor, err := f.tls.Client()
	if err != nil {
		return nil, usageError{err}
	}
	transport := insecure.NewCredentials()
	if configFor != nil {
		transport = credentials.NewTLS(configFor(certs.HostOf(f.addr)))
	}
	conn, err := grpc.NewClient(f.addr, grpc.WithTransportCredentials(transport), grpc.WithDisableServiceConfig())
	if err != nil {
		return nil, misuse("--addr: %w", err)
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	response, err := rlsv3.NewRateLimitServiceClient(conn).ShouldRateLimit(ctx, request)
	if err != nil {
		return nil, fmt.Errorf("the call to %s failed (%s): %s", f.addr, status.Code(err), status.Convert(err).Message())
	}
	return response, nil
}

func printResponse(w io.Writer, descriptors []limits.Descriptor, r *rlsv3.RateLimitResponse) {
	metadata := r.GetDynamicMetadata().GetFields()
	if reason := metadata["reason"].GetStringValue(); reason != "" {
		printLine(w, "%s (reason %s, limit %s)", r.GetOverallCode(), reason, metadata["limit"].GetStringValue())
	} else {
		printLine(w, "%s", r.GetOverallCode())
	}
	for i, s := range r.GetStatuses() {
		if len(r.GetStatuses()) == len(descriptors) {
			printLine(w, "  %s: %s", limits.FormatEntries(descriptors[i].Entries), describeStatus(s))
		} else { // A request to a list has a status for each item that applies.
			printLine(w, "  %s", describeStatus(s))
		}
	}
	for _, header := range r.GetResponseHeadersToAdd() {
		printLine(w, "%s: %s", header.GetKey(), header.GetValue())
	}
	if body := r.GetRawBody(); len(body) > 0 {
		printLine(w, "%s", body)
	}
}

func describeStatus(s *rlsv3.RateLimitResponse_DescriptorStatus) string {
	limit := s.GetCurrentLimit()
	switch {
	case limit == nil && s.GetLimitRemaining() == math.MaxUint32:
		return "unlimited"
	case limit == nil:
		return "no limit applied"
	}
	rate := limits.Rate{
		Amount:     uint64(limit.GetRequestsPerUnit()),
		Unit:       limits.UnitNumbered(int32(limit.GetUnit())),
		Multiplier: limit.GetUnitMultiplier().GetValue(),
	}.String()
	if limit.GetName() != "" {
		rate += " (" + limit.GetName() + ")"
	}
	return fmt.Sprintf("%s, %d left of %s, resets in %s", s.GetCode(), s.GetLimitRemaining(), rate, s.GetDurationUntilReset().AsDuration())
}
