package rls

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"unicode/utf8"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/wrapperspb"
	"pgregory.net/rapid"

	"envoy-rls/internal/limits"
)

// callOf is what a request means, by the generated code.
func callOf(r *rlsv3.RateLimitRequest) limits.Call {
	call := limits.Call{Domain: r.GetDomain(), Cost: uint64(r.GetHitsAddend())}
	for _, d := range r.GetDescriptors() {
		descriptor := limits.Descriptor{
			Cost: d.GetHitsAddend().GetValue(), OwnCost: d.GetHitsAddend() != nil, Refund: d.GetIsNegativeHits(),
			Limit: limits.Rate{
				Amount:     uint64(d.GetLimit().GetRequestsPerUnit()),
				Unit:       limits.UnitNumbered(int32(d.GetLimit().GetUnit())),
				Multiplier: d.GetLimit().GetUnitMultiplier().GetValue(),
			},
		}
		for _, e := range d.GetEntries() {
			descriptor.Entries = append(descriptor.Entries, limits.Entry{Key: e.GetKey(), Value: e.GetValue()})
		}
		call.Descriptors = append(call.Descriptors, descriptor)
	}
	return call
}

// agreesWithProtobuf decodes into r, which may have been used, and compares with the generated code.
func agreesWithProtobuf(t require.TestingT, r *request, message []byte) {
	var generated rlsv3.RateLimitRequest
	theirs, ours := proto.Unmarshal(message, &generated), r.decode(message)
	switch {
	case errors.Is(ours, errDescriptors), errors.Is(ours, errEntries):
	case theirs == nil && ours != nil:
		require.True(t, hasGroup(generated.ProtoReflect()), "nothing else may be refused")
	case theirs == nil:
		require.NoError(t, ours)
		got := r.Call
		got.Descriptors = append([]limits.Descriptor(nil), got.Descriptors...) // Empty is the same as nil.
		for i, d := range got.Descriptors {
			got.Descriptors[i].Entries = append([]limits.Entry(nil), d.Entries...)
		}
		require.Equal(t, callOf(&generated), got)
	case ours == nil:
		require.ErrorContains(t, theirs, "invalid UTF-8", "nothing else may be forgiven")
	}
}

// hasGroup reports whether a message has an unknown field of the kind that proto3 has dropped.
func hasGroup(message protoreflect.Message) (found bool) {
	_ = protorange.Range(message, func(path protopath.Values) error { // It returns no error.
		if last := path.Index(-1); last.Step.Kind() == protopath.UnknownAccessStep {
			for unknown := last.Value.Bytes(); len(unknown) > 0; {
				_, kind, size := protowire.ConsumeField(unknown)
				found = found || kind == protowire.StartGroupType
				unknown = unknown[size:]
			}
		}
		return nil
	})
	return found
}

var (
	someEntry = rapid.Custom(func(t *rapid.T) *commonv3.RateLimitDescriptor_Entry {
		return &commonv3.RateLimitDescriptor_Entry{Key: rapid.String().Draw(t, "key"), Value: rapid.StringN(0, 200, -1).Draw(t, "value")}
	})
	someOverride = rapid.Custom(func(t *rapid.T) *commonv3.RateLimitDescriptor_RateLimitOverride {
		return &commonv3.RateLimitDescriptor_RateLimitOverride{
			RequestsPerUnit: rapid.Uint32().Draw(t, "amount"),
			Unit:            typev3.RateLimitUnit(rapid.Int32Range(-1, 9).Draw(t, "unit")),
			UnitMultiplier:  optional(rapid.Map(rapid.Uint32(), wrapperspb.UInt32)).Draw(t, "multiplier"),
		}
	})
	someDescriptor = rapid.Custom(func(t *rapid.T) *commonv3.RateLimitDescriptor {
		return &commonv3.RateLimitDescriptor{
			Entries:        rapid.SliceOfN(someEntry, 0, 4).Draw(t, "entries"),
			Limit:          optional(someOverride).Draw(t, "limit"),
			HitsAddend:     optional(rapid.Map(rapid.Uint64(), wrapperspb.UInt64)).Draw(t, "cost"),
			IsNegativeHits: rapid.Bool().Draw(t, "refund"),
		}
	})
	someMessage = rapid.Custom(func(t *rapid.T) []byte {
		message, err := proto.Marshal(&rlsv3.RateLimitRequest{
			Domain: rapid.String().Draw(t, "domain"), HitsAddend: rapid.Uint32().Draw(t, "cost"),
			Descriptors: rapid.SliceOfN(someDescriptor, 0, 5).Draw(t, "descriptors"),
		})
		require.NoError(t, err)
		return message
	})
)

func optional[T any](g *rapid.Generator[*T]) *rapid.Generator[*T] {
	return rapid.OneOf(rapid.Just[*T](nil), g)
}

func TestDecodingAgreesWithProtobuf(t *testing.T) {
	var reused request
	rapid.Check(t, func(t *rapid.T) {
		message := slices.Concat(rapid.SliceOfN(someMessage, 1, 2).Draw(t, "messages")...) // Two make one, merged.
		agreesWithProtobuf(t, &reused, message)
		for range min(len(message), 20) {
			damaged := bytes.Clone(message)
			at := rapid.IntRange(0, len(message)-1).Draw(t, "at")
			damaged[at] = rapid.Byte().Draw(t, "byte")
			agreesWithProtobuf(t, &reused, damaged)
			agreesWithProtobuf(t, &reused, message[:at])
		}
	})
}

func TestNestedFieldsOfAnyLengthAreEncodedAsProtobufDoes(t *testing.T) {
	for _, size := range []int{0, 1, 127, 128, 16383, 16384, 1 << 21} {
		content := bytes.Repeat([]byte("abc"), size)[:size]
		b, start := begin([]byte("before"), responseBody)
		want := protowire.AppendBytes(append([]byte("before"), byte(responseBody)), content)
		require.True(t, bytes.Equal(want, end(append(b, content...), start)), size)
	}
}

// Whatever comes, the decoder agrees with the generated one, nothing panics, and Envoy can read the response.
func FuzzRequest(f *testing.F) {
	f.Add(encode(f, newRequest(f, "user=u1", "user=u2,path=/")))
	f.Add(bytes.ReplaceAll(encode(f, newRequest(f, "user=caf?")), []byte("?"), []byte{0xe9}))
	for seed := range 8 {
		f.Add(append(someMessage.Example(seed), encode(f, newRequest(f, "user=u1"))...))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		agreesWithProtobuf(t, new(request), message)

		s := newFixture(t, "headers: draft-11\nbody: problem"+twoADay)
		s.EchoMetadata, s.LimitHeaders = true, &Draft06Headers
		if response, err := s.send(t.Context(), message); err == nil {
			require.Contains(t, []rlsv3.RateLimitResponse_Code{ok, over}, response.GetOverallCode())
			require.True(t, utf8.Valid(response.GetRawBody()))
		}
		require.NotContains(t, s.rejections(), errPanic.reason)
	})
}

func BenchmarkDecode(b *testing.B) {
	message := encode(b, newRequest(b, "remote_address=192.0.2.7", "user=user-42", "tenant=acme,route=search"))
	b.Run("fields", func(b *testing.B) {
		var r request
		for b.Loop() {
			_ = r.decode(bytes.Clone(message))
		}
	})
	b.Run("generated", func(b *testing.B) {
		for b.Loop() {
			_ = proto.Unmarshal(message, new(rlsv3.RateLimitRequest))
		}
	})
}
