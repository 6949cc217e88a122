package rls

import (
	"fmt"
	"io"
	"net/http"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// ServeHTTP is /json: the same call with both messages in protobuf's JSON form. The status is 200 or 429 by the
// verdict, 400 or 413 for a bad request, and 500 if there is no verdict.
func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	encoded, err := s.serve(r.Context(), jsonSource{r})
	if err == nil {
		err = writeJSON(w, encoded)
	}
	if err != nil {
		http.Error(w, status.Convert(err).Message(), httpStatus(err))
	}
}

var errJSONSize = &rejection{"malformed", codes.ResourceExhausted, fmt.Sprintf("the body may have %d bytes", MaxJSONBytes)}

func httpStatus(err error) int {
	switch status.Code(err) {
	case codes.InvalidArgument:
		return http.StatusBadRequest
	case codes.ResourceExhausted:
		return http.StatusRequestEntityTooLarge
	default:
		return http.StatusInternalServerError
	}
}

func writeJSON(w http.ResponseWriter, encoded []byte) error {
	var response rlsv3.RateLimitResponse
	if err := proto.Unmarshal(encoded, &response); err != nil {
		return err
	}
	body, err := protojson.Marshal(&response)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	for _, header := range response.GetResponseHeadersToAdd() {
		if header.GetKey() == retryAfterHeader {
			w.Header().Set(retryAfterHeader, header.GetValue())
		}
	}
	if response.GetOverallCode() == rlsv3.RateLimitResponse_OVER_LIMIT {
		w.WriteHeader(http.StatusTooManyRequests)
	}
	_, _ = w.Write(body) // A client that has left needs no more.
	return nil
}

type jsonSource struct{ request *http.Request }

// size counts a body several times over, since it is parsed into generated messages before it is encoded.
func (j jsonSource) size() (int, error) {
	const growth = MaxMessageBytes / MaxJSONBytes
	switch length := j.request.ContentLength; {
	case length > MaxJSONBytes:
		return 0, errJSONSize
	case length < 0:
		return MaxMessageBytes, nil
	default:
		return int(length) * growth, nil
	}
}

func (j jsonSource) read(int) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(j.request.Body, MaxJSONBytes+1))
	if len(body) > MaxJSONBytes {
		return nil, errJSONSize
	}
	var request rlsv3.RateLimitRequest
	if err == nil {
		err = protojson.Unmarshal(body, &request)
	}
	if err != nil {
		return nil, &rejection{errMalformed.reason, codes.InvalidArgument, "the body is not a RateLimitRequest in JSON: " + err.Error()}
	}
	return proto.Marshal(&request)
}
