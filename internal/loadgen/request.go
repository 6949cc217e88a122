package loadgen

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"envoy-rls/internal/limits"
)

// KeyNumber stands, in an entry's value, for the number of the call's key.
const KeyNumber = "{n}"

// grpcPrefixLen is the length of what gRPC puts before a message: a compression flag and a 32-bit size.
const grpcPrefixLen = 5

// Descriptor is a list of entries, as Envoy sends it.
type Descriptor []limits.Entry

func (d Descriptor) varies() bool {
	return slices.ContainsFunc(d, func(e limits.Entry) bool { return strings.Contains(e.Value, KeyNumber) })
}

// Request is the call that a run repeats.
type Request struct {
	Domain      string
	Descriptors []Descriptor
	Cost        uint32 // hits_addend; 0 means 1
	// With Check, the call is the authorization API's, and the first descriptor has the headers of the request that it asks about.
	Check bool

	// Calls take the keys 0 to Keys-1 in turn, so each key gets an equal share. Numbers are padded with zeros to the
	// width of the largest. 0 means 1.
	Keys int64
	// FirstKey is where the turn starts, for a run that carries on from another.
	FirstKey int64
}

// template is an encoded request whose key number can be rewritten in place.
type template struct {
	message []byte
	numbers []int // where each copy of the key number starts
	width   int
	keys    int64
}

func (r Request) encode() (*template, error) {
	switch {
	case r.Domain == "":
		return nil, errors.New("no domain")
	case len(r.Descriptors) == 0:
		return nil, errors.New("no descriptor")
	case r.Keys < 0 || r.FirstKey < 0:
		return nil, errors.New("keys must not be negative")
	case r.Keys > 1 && !slices.ContainsFunc(r.Descriptors, Descriptor.varies):
		return nil, fmt.Errorf("%d keys need a descriptor with %s in a value, such as user=%[2]s", r.Keys, KeyNumber)
	}
	t := &template{keys: max(r.Keys, 1)}
	t.width = len(strconv.FormatInt(t.keys-1, 10))

	// Two encodings with different digits differ exactly where the numbers are.
	zeros, errZeros := r.marshal(strings.Repeat("0", t.width))
	ones, errOnes := r.marshal(strings.Repeat("1", t.width))
	if errZeros != nil || errOnes != nil {
		return nil, errors.New("domain, keys and values must be UTF-8")
	}
	if len(zeros) > maxFrameSize {
		return nil, fmt.Errorf("the request takes %d bytes, and the most is %d", len(zeros), maxFrameSize)
	}
	for i := 0; i < len(zeros); i++ {
		if zeros[i] != ones[i] {
			t.numbers = append(t.numbers, i)
			i += t.width - 1
		}
	}
	t.message = zeros
	return t, nil
}

func (r Request) method() string {
	if r.Check {
		return authv3.Authorization_Check_FullMethodName
	}
	return rlsv3.RateLimitService_ShouldRateLimit_FullMethodName
}

func (r Request) marshal(number string) ([]byte, error) {
	var request proto.Message = r.rateLimitRequest(number)
	if r.Check {
		request = r.checkRequest(number)
	}
	prefix := binary.BigEndian.AppendUint32([]byte{0}, uint32(proto.Size(request)))
	return proto.MarshalOptions{Deterministic: true}.MarshalAppend(prefix, request)
}

func (r Request) rateLimitRequest(number string) *rlsv3.RateLimitRequest {
	request := &rlsv3.RateLimitRequest{Domain: r.Domain, HitsAddend: r.Cost}
	for _, d := range r.Descriptors {
		descriptor := &commonv3.RateLimitDescriptor{}
		for _, e := range d {
			descriptor.Entries = append(descriptor.Entries, &commonv3.RateLimitDescriptor_Entry{
				Key: e.Key, Value: strings.ReplaceAll(e.Value, KeyNumber, number),
			})
		}
		request.Descriptors = append(request.Descriptors, descriptor)
	}
	return request
}

// checkRequest has the fields that Envoy fills in by default.
func (r Request) checkRequest(number string) *authv3.CheckRequest {
	headers := map[string]string{}
	for _, e := range r.Descriptors[0] {
		headers[e.Key] = strings.ReplaceAll(e.Value, KeyNumber, number)
	}
	peer := func(address string) *authv3.AttributeContext_Peer {
		socket := &corev3.SocketAddress{Address: address, PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: 50000}}
		return &authv3.AttributeContext_Peer{Address: &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: socket}}}
	}
	return &authv3.CheckRequest{Attributes: &authv3.AttributeContext{
		Source: peer("192.0.2.1"), Destination: peer("192.0.2.2"),
		Request: &authv3.AttributeContext_Request{
			Time: &timestamppb.Timestamp{Seconds: 1 << 31, Nanos: 1 << 29},
			Http: &authv3.AttributeContext_HttpRequest{
				Id: "12345678901234567890", Method: headers[":method"], Path: headers[":path"], Host: headers[":authority"], Scheme: headers[":scheme"],
				Protocol: "HTTP/1.1", Headers: headers,
			},
		},
		ContextExtensions: map[string]string{"domain": r.Domain},
	}}
}

// forCall returns the message of call number n. It is valid until the next forCall.
func (t *template) forCall(n int64) []byte {
	for _, start := range t.numbers {
		key := n % t.keys
		for i := start + t.width - 1; i >= start; i-- {
			t.message[i] = '0' + byte(key%10)
			key /= 10
		}
	}
	return t.message
}
