// Package xds takes rules from a control plane over Envoy's aggregated discovery service, state of the world.
//
// It carries rules and does not judge them: package config does, and its answer is the ACK or the NACK.
package xds

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"envoy-rls/internal/config"
	"envoy-rls/internal/config/yamlfile"
)

const (
	typeURL = "type.googleapis.com/ratelimit.config.ratelimit.v3.RateLimitConfig"

	// pingInterval finds a server that vanished without a word. By default gRPC servers hang up on more frequent pings.
	pingInterval = 5*time.Minute + 10*time.Second

	// nackInterval spaces out NACKs, since go-control-plane answers each at once with the same rules.
	nackInterval = time.Second
)

// Options say where the control plane is and who is calling.
type Options struct {
	Server         string // a gRPC target, such as host:port
	NodeID         string
	NodeMetadata   map[string]string
	Headers        map[string]string                // sent as gRPC metadata
	Credentials    credentials.TransportCredentials // nil for plain text
	MaxMessageSize int                              // bytes; 0 means the most that a rule file may have
	Backoff        Backoff
	Logger         *zap.Logger // of connections only; may be nil
}

// Backoff spaces out attempts to connect. A zero field takes its default.
type Backoff struct {
	Initial time.Duration // the first and shortest wait; 1 s
	Max     time.Duration // the longest; 1 minute
	Factor  float64       // by which each wait grows; 2. At 1 or less every wait is Initial.
	Jitter  bool          // draw each wait from between Initial and its length
}

// wait returns the time to let pass after this many earlier failures in a row.
func (b Backoff) wait(failures int) time.Duration {
	most := float64(cmp.Or(b.Max, time.Minute))
	least := min(float64(cmp.Or(b.Initial, time.Second)), most)
	wait := min(least*math.Pow(max(cmp.Or(b.Factor, 2), 1), float64(failures)), most)
	if b.Jitter {
		wait = least + rand.Float64()*(wait-least)
	}
	return time.Duration(wait)
}

// Client keeps a stream open to the control plane and pushes each set of rules to a reloader.
type Client struct {
	options  Options
	rules    *config.Reloader
	accepted string // the version in force
}

// New returns a client that connects once it is run.
func New(options Options, rules *config.Reloader) (*Client, error) {
	if options.Logger == nil {
		options.Logger = zap.NewNop()
	}
	if options.Credentials == nil {
		options.Credentials = insecure.NewCredentials()
	}
	c := &Client{options: options, rules: rules}
	conn, err := c.newConn() // Only to check the target: it connects to nothing until it is used.
	if err != nil {
		return nil, fmt.Errorf("xDS server %q: %w", options.Server, err)
	}
	return c, conn.Close()
}

// Run follows the control plane until ctx ends. While it is out of reach the last rules stay in force.
func (c *Client) Run(ctx context.Context) {
	for failures := 0; ; failures++ {
		heard, err := c.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		if heard {
			failures = 0
		}
		wait := c.options.Backoff.wait(failures)
		c.options.Logger.Warn("No stream from the xDS server",
			zap.String("server", c.options.Server), zap.Duration("retry_in", wait), zap.Error(err))
		if !sleep(ctx, wait) {
			return
		}
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func (c *Client) newConn() (*grpc.ClientConn, error) {
	return grpc.NewClient(c.options.Server,
		grpc.WithTransportCredentials(c.options.Credentials),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingInterval}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(cmp.Or(c.options.MaxMessageSize, yamlfile.MaxSize))))
}

// follow serves one stream until it fails. Each has a new connection, so that Backoff alone sets the pace and the
// server's name is looked up again.
func (c *Client) follow(ctx context.Context) (heard bool, err error) {
	conn, err := c.newConn()
	if err != nil {
		return false, err
	}
	defer conn.Close()
	ctx = metadata.NewOutgoingContext(ctx, metadata.New(c.options.Headers))
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).StreamAggregatedResources(ctx)
	if err != nil {
		return false, err
	}
	// The first request names no version: a server that restarted may have given the same one to other rules.
	for request := c.request(); ; heard = true {
		_ = stream.Send(request) // Recv returns the cause of a failure.
		response, err := stream.Recv()
		if err != nil {
			return heard, err
		}
		nacked := request.GetErrorDetail() != nil
		if request = c.answer(response); nacked && request.GetErrorDetail() != nil {
			sleep(ctx, nackInterval)
		}
	}
}

// answer applies a response, whatever its version, and returns the ACK or the NACK.
func (c *Client) answer(response *discoveryv3.DiscoveryResponse) *discoveryv3.DiscoveryRequest {
	request := c.request()
	if err := c.rules.Push(decode(response.GetResources())); err != nil {
		request.ErrorDetail = status.New(codes.InvalidArgument, err.Error()).Proto()
	} else {
		c.accepted = response.GetVersionInfo()
	}
	request.VersionInfo, request.ResponseNonce = c.accepted, response.GetNonce()
	return request
}

func (c *Client) request() *discoveryv3.DiscoveryRequest {
	fields := map[string]*structpb.Value{}
	for key, value := range c.options.NodeMetadata {
		fields[key] = structpb.NewStringValue(value)
	}
	node := &corev3.Node{Id: c.options.NodeID, Metadata: &structpb.Struct{Fields: fields}}
	return &discoveryv3.DiscoveryRequest{TypeUrl: typeURL, Node: node}
}
