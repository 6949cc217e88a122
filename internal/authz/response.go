package authz

import (
	"net/http"

	"github.com/VictoriaMetrics/easyproto"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
)

// The fields of RateLimitResponse.
const (
	limitCode           = 1
	limitResponseHeader = 3
	limitRequestHeader  = 4
	limitBody           = 5
	limitMetadata       = 6
)

// The fields of CheckResponse and of the messages in it.
const (
	checkStatus   = 1
	checkDenied   = 2
	checkOK       = 3
	checkMetadata = 4

	statusCode = 1 // of google.rpc.Status, and of HttpStatus

	deniedStatus = 1
	deniedHeader = 2
	deniedBody   = 3

	okRequestHeader  = 2
	okResponseHeader = 6

	optionHeader = 1
)

var marshalers easyproto.MarshalerPool

// Encode implements [rls.Translator]. The client gets what the rate limit filter would have made of the response.
func (*Service) Encode(response []byte) []byte {
	m := marshalers.Get()
	defer marshalers.Put(m)
	check := m.MessageMarshaler()
	code, _, _ := easyproto.GetInt32(response, limitCode)
	if code == int32(rlsv3.RateLimitResponse_OVER_LIMIT) {
		check.AppendMessage(checkStatus).AppendInt32(statusCode, int32(codes.ResourceExhausted))
		deny(check.AppendMessage(checkDenied), response)
	} else {
		check.AppendMessage(checkStatus)
		allow(check.AppendMessage(checkOK), response)
	}
	if metadata := within(response, limitMetadata); metadata != nil {
		check.AppendBytes(checkMetadata, metadata)
	}
	return m.Marshal(nil)
}

func allow(ok *easyproto.MessageMarshaler, response []byte) {
	for f := (fields{rest: response}); f.next(); {
		switch f.FieldNum {
		case limitResponseHeader:
			ok.AppendMessage(okResponseHeader).AppendBytes(optionHeader, f.bytes())
		case limitRequestHeader:
			ok.AppendMessage(okRequestHeader).AppendBytes(optionHeader, f.bytes())
		}
	}
}

func deny(denied *easyproto.MessageMarshaler, response []byte) {
	denied.AppendMessage(deniedStatus).AppendInt32(statusCode, http.StatusTooManyRequests)
	// With this, an Envoy further downstream does not retry.
	mark := denied.AppendMessage(deniedHeader).AppendMessage(optionHeader)
	mark.AppendString(pairKey, "x-envoy-ratelimited")
	mark.AppendString(pairValue, "true")
	for f := (fields{rest: response}); f.next(); {
		switch f.FieldNum {
		case limitResponseHeader:
			denied.AppendMessage(deniedHeader).AppendBytes(optionHeader, f.bytes())
		case limitBody:
			denied.AppendBytes(deniedBody, f.bytes())
		}
	}
}
