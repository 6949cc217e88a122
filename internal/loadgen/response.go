package loadgen

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strconv"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

const (
	overallCodeField protowire.Number = 1
	failureReason                     = "backend_failure"
)

// response is what has arrived on a stream.
type response struct {
	httpStatus  string
	grpcStatus  string
	grpcMessage string
	body        []byte
}

func (r *response) header(f hpack.HeaderField) {
	switch f.Name {
	case ":status":
		r.httpStatus = f.Value
	case "grpc-status":
		r.grpcStatus = f.Value
	case "grpc-message":
		r.grpcMessage = f.Value
	}
}

// outcome is how a call ended: with an error of some kind, or else with an answer.
type outcome struct {
	errorKind, detail string

	refused     bool
	failureMode bool
	message     []byte // the encoded answer, borrowed
}

func (r *response) outcome() outcome {
	if r.httpStatus != "200" {
		return outcome{errorKind: ErrBadAnswer, detail: fmt.Sprintf("HTTP status %q", r.httpStatus)}
	}
	code, err := strconv.ParseUint(r.grpcStatus, 10, 8)
	if err != nil {
		return outcome{errorKind: ErrBadAnswer, detail: "no gRPC status"}
	}
	if code := codes.Code(code); code != codes.OK {
		return outcome{errorKind: code.String(), detail: r.grpcMessage}
	}
	if len(r.body) < grpcPrefixLen || r.body[0] != 0 ||
		int(binary.BigEndian.Uint32(r.body[1:])) != len(r.body)-grpcPrefixLen {
		return outcome{errorKind: ErrBadAnswer, detail: "the body is not one uncompressed message"}
	}
	return readAnswer(r.body[grpcPrefixLen:])
}

// readAnswer skims the message, since decoding it would cost more than all the rest of a call.
func readAnswer(message []byte) outcome {
	o, isCheck := outcome{message: message}, false
	for rest := message; len(rest) > 0; {
		field, kind, n := protowire.ConsumeField(rest)
		if n < 0 {
			return outcome{errorKind: ErrBadAnswer, detail: protowire.ParseError(n).Error()}
		}
		if field == overallCodeField && kind == protowire.VarintType {
			code, _ := protowire.ConsumeVarint(rest[protowire.SizeTag(field):])
			o.refused = code == uint64(rlsv3.RateLimitResponse_OVER_LIMIT) // Envoy lets any other code pass
		}
		if field == overallCodeField && kind == protowire.BytesType { // A CheckResponse has a status there, which is empty for OK.
			status, _ := protowire.ConsumeBytes(rest[protowire.SizeTag(field):])
			o.refused, isCheck = len(status) > 0, true
		}
		rest = rest[n:]
	}
	if bytes.Contains(message, []byte(failureReason)) {
		o.failureMode = isCheck || decode(message).GetDynamicMetadata().GetFields()["reason"].GetStringValue() == failureReason
	}
	return o
}

// decode returns nil, which reads as an empty answer, if the message is malformed.
func decode(message []byte) *rlsv3.RateLimitResponse {
	var answer rlsv3.RateLimitResponse
	if proto.Unmarshal(message, &answer) != nil {
		return nil
	}
	return &answer
}
