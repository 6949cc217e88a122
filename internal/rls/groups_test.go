package rls

import (
	"fmt"
	"testing"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/stretchr/testify/assert"
)

// Each model has a budget, and each tenant a part of it, as Envoy AI Gateway's QuotaPolicy gives them.
const modelQuotas = `
charge: %s
descriptors:
  - key: backend_name
    descriptors:
      - key: model_name_override
        value: large
        quota_mode: true
        metadata: {large: open}
        rate_limit: {requests_per_unit: 100, unit: year}
        descriptors: [{key: tenant, quota_mode: true, rate_limit: {requests_per_unit: 1, unit: year}}]
      - key: model_name_override
        quota_mode: true
        rate_limit: {requests_per_unit: 2, unit: year}
  - {key: plain, rate_limit: {requests_per_unit: 100, unit: year}}
`

const (
	large = "backend_name=b,model_name_override=large"
	small = "backend_name=b,model_name_override=small"
)

func modelsOf(r *rlsv3.RateLimitResponse) (models []string) {
	for _, value := range r.GetDynamicMetadata().GetFields()["passedBackends"].GetListValue().GetValues() {
		fields := value.GetStructValue().GetFields()
		models = append(models, fields["backend_name"].GetStringValue()+"/"+fields["model_name_override"].GetStringValue())
	}
	return models
}

func TestABackendHasRoomOnlyIfAllItsQuotasDo(t *testing.T) {
	for _, charge := range []string{"always", "allowed"} {
		s := newFixture(t, fmt.Sprintf(modelQuotas, charge))
		s.EchoMetadata = true
		call := func(tenant string) *rlsv3.RateLimitResponse {
			return s.call(large, small, "plain=1", large+",tenant="+tenant, large+",unmatched=1")
		}
		for i, want := range [][]string{{"b/large", "b/small"}, {"b/small"}, nil} {
			response := call("acme")
			assert.Equal(t, want, modelsOf(response), charge)
			assert.Equal(t, want == nil, response.GetOverallCode() == over, charge)
			assert.Equal(t, i == 0, response.GetDynamicMetadata().GetFields()["metadata"] != nil, charge)
		}
		other := call("other")
		assert.Equal(t, ok, other.GetOverallCode())
		assert.Equal(t, []string{"b/large"}, modelsOf(other))
		assert.Empty(t, modelsOf(s.call("plain=1", "backend_name=b")), "no quota took part")
	}
}
