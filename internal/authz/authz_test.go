package authz

import (
	"bytes"
	"net"
	"net/http"
	"strings"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"envoy-rls/internal/config"
	"envoy-rls/internal/engine"
	"envoy-rls/internal/feed"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/membackend"
	"envoy-rls/internal/rls"
	"envoy-rls/internal/testenv"
)

const (
	shop = `
domain: shop
attributes: {user: {header: x-user}, sub: {claim: sub}}
limits: [{name: each, per: [user, address, peer, sub], rate: 1/year}]
`
	blog = "domain: blog\nlimits: [{name: none, rate: 0/year}]"
	tree = "domain: tree\ndescriptors: [{key: a, rate_limit: {unlimited: true}}]"
)

func newService(tb testing.TB, options Options, shadow bool, files ...string) *Service {
	var all []config.File
	for _, text := range files {
		all = append(all, config.File{Name: text[:12], Data: []byte(text)})
	}
	loaded := config.Parse(all, config.Options{})
	require.NoError(tb, loaded.Err())
	core := engine.New(engine.Options{Store: membackend.New(1000, nil), Shadow: shadow})
	core.SetRules(loaded.Rules)
	return NewService(rls.NewService(rls.Options{
		Engine: core, HasRules: func() bool { return true }, Rejected: func(string) {}, Noticed: func(feed.Notice) {}, Logger: zap.NewNop(), Shadow: shadow,
	}), options)
}

// ask returns the status that Envoy's client would get.
func ask(t *testing.T, s *Service, request *authv3.CheckRequest) (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer(rls.ServerOptions()...)
	s.Register(server)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	response, err := authv3.NewAuthorizationClient(testenv.Dial(t, listener.Addr().String())).Check(t.Context(), request)
	if response.GetStatus().GetCode() != int32(codes.OK) {
		return int(response.GetDeniedResponse().GetStatus().GetCode()), err
	}
	return http.StatusOK, err
}

type pairs = map[string]string

func checkOf(peer string, headers, extensions pairs) *authv3.CheckRequest {
	address := &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{Address: peer}}}
	return &authv3.CheckRequest{Attributes: &authv3.AttributeContext{
		Source:            &authv3.AttributeContext_Peer{Address: address, Principal: "spiffe://a/b"},
		Request:           &authv3.AttributeContext_Request{Http: &authv3.AttributeContext_HttpRequest{Method: "GET", Path: "/", Headers: headers}},
		ContextExtensions: extensions,
	}}
}

func TestWhichDomainAnswers(t *testing.T) {
	for name, c := range map[string]struct {
		files           []string
		flag, extension string
		want            int
		wantError       string
	}{
		"the only list":        {files: []string{blog, tree}, want: http.StatusTooManyRequests},
		"the flag's":           {files: []string{blog, shop}, flag: "blog", want: http.StatusTooManyRequests},
		"the extension's":      {files: []string{blog, shop}, flag: "blog", extension: "shop", want: http.StatusOK},
		"none of several":      {files: []string{blog, shop}, wantError: "--authz-domain"},
		"not a tree":           {files: []string{blog, tree}, extension: "tree", wantError: "no limits: list"},
		"not one that is gone": {files: []string{blog}, flag: "shop", wantError: "no limits: list"},
	} {
		got, err := ask(t, newService(t, Options{Domain: c.flag}, false, c.files...), checkOf("192.0.2.1", nil, pairs{"domain": c.extension}))
		if c.wantError != "" {
			assert.Equal(t, codes.InvalidArgument, status.Code(err), name)
			assert.ErrorContains(t, err, c.wantError, name)
			continue
		}
		require.NoError(t, err, name)
		assert.Equal(t, c.want, got, name)
	}
}

func TestShadowModeBoundsAndConnections(t *testing.T) {
	huge := checkOf("192.0.2.1", pairs{"cookie": strings.Repeat("a", rls.MaxMessageBytes)}, nil)
	connection := &authv3.CheckRequest{Attributes: &authv3.AttributeContext{Source: new(authv3.AttributeContext_Peer)}}
	for name, c := range map[string]struct {
		rules   string
		shadow  bool
		request *authv3.CheckRequest
		want    int
	}{
		"shadow mode refuses nothing":    {blog, true, checkOf("192.0.2.1", nil, nil), http.StatusOK},
		"a call past a bound is refused": {shop, false, huge, http.StatusTooManyRequests},
		"a TCP connection is no request": {blog, false, connection, http.StatusOK},
	} {
		got, err := ask(t, newService(t, Options{}, c.shadow, c.rules), c.request)
		require.NoError(t, err, name)
		assert.Equal(t, c.want, got, name)
	}
}

func encode(tb testing.TB, request *authv3.CheckRequest) []byte {
	message, err := proto.Marshal(request)
	require.NoError(tb, err)
	return message
}

func TestAttributes(t *testing.T) {
	s := newService(t, Options{TrustedHops: 1}, false, shop)
	for name, c := range map[string]struct {
		request *authv3.CheckRequest
		want    string
	}{
		"a gateway has appended its peer": {checkOf("10.0.0.1", pairs{"x-forwarded-for": "192.0.2.9, 192.0.2.1,10.0.0.1"}, nil), "address=192.0.2.1"},
		"a sidecar has not":               {checkOf("10.0.0.1", pairs{"x-forwarded-for": "192.0.2.9, 192.0.2.1"}, nil), "address=192.0.2.1"},
		"an extension trusts none":        {checkOf("10.0.0.1", pairs{"x-forwarded-for": "192.0.2.1"}, pairs{"trusted_hops": "0"}), "address=10.0.0.1"},
		"the peer":                        {checkOf("10.0.0.1", nil, nil), "peer=spiffe://a/b"},
		"a header that is not UTF-8":      {checkOf("10.0.0.1", pairs{"x-user": "u#", "cookie": "private#"}, nil), `user="u\xff"`},
		"a repeated one":                  {checkOf("10.0.0.1", pairs{"x-user": "u1, u2"}, nil), "user=u1,"},
	} {
		q, err := s.Decode(bytes.ReplaceAll(encode(t, c.request), []byte("u#"), []byte("u\xff")), s.limiter.Engine.Rules(), nil)
		require.NoError(t, err, name)
		assert.Contains(t, limits.FormatEntries(q.Attributes), c.want, name)
		assert.NotContains(t, limits.FormatEntries(q.Attributes), "private", name)
	}
}

// FuzzDecode holds the reader to accepting all that the generated code does.
func FuzzDecode(f *testing.F) {
	s := newService(f, Options{TrustedHops: 2}, false, shop)
	message := encode(f, checkOf("::1", pairs{"x-user": "u", "x-forwarded-for": "a,b"}, nil))
	for size := range len(message) + 1 {
		f.Add(message[:size])
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		_, _ = s.Decode(message, s.limiter.Engine.Rules(), nil) // It must not panic.
		var request authv3.CheckRequest
		if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(message, &request) == nil && request.GetAttributes().GetContextExtensions() == nil {
			_, err := s.Decode(encode(t, &request), s.limiter.Engine.Rules(), nil)
			assert.NoError(t, err)
		}
	})
}
