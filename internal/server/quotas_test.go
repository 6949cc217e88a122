package server_test

import (
	"encoding/json"
	"testing"
	"time"

	rlqsv3 "github.com/envoyproxy/go-control-plane/envoy/service/rate_limit_quota/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"envoy-rls/internal/testenv"
)

// share is a row of GET /api/v1/quotas.
type share struct {
	Descriptor, Example string
	Shared, Unlimited   bool
	Buckets             int `json:"envoys"`
}

// sharesOf has one Envoy report a bucket for each value, and returns the rows once their buckets add up to total.
func (r *running) sharesOf(total int, key string, values ...string) []share {
	stream, err := rlqsv3.NewRateLimitQuotaServiceClient(r.conn).StreamRateLimitQuotas(r.t.Context())
	require.NoError(r.t, err)
	report := &rlqsv3.RateLimitQuotaUsageReports{Domain: "shop"}
	for _, value := range values {
		report.BucketQuotaUsages = append(report.BucketQuotaUsages, &rlqsv3.RateLimitQuotaUsageReports_BucketQuotaUsage{
			BucketId: &rlqsv3.BucketId{Bucket: map[string]string{key: value}}, NumRequestsAllowed: 5, TimeElapsed: durationpb.New(5 * time.Second),
		})
	}
	require.NoError(r.t, stream.Send(report))
	var answer struct{ Shares []share }
	testenv.Eventually(r.t, "the shares", func() bool {
		answer.Shares = nil // Or a row would keep the fields that this answer leaves out.
		require.NoError(r.t, json.Unmarshal([]byte(testenv.Get(r.t, "http://"+r.Admin.Addr+"/api/v1/quotas").Body), &answer))
		buckets := 0
		for _, s := range answer.Shares {
			buckets += s.Buckets
		}
		return buckets == total
	})
	return answer.Shares
}

func TestTheShareOfASharedCounterNamesNoOneBucket(t *testing.T) {
	const rules = `
domain: shop
descriptors:
  - {key: tenant, rate_limits: [{name: all, requests_per_unit: 300, unit: second, count_by: []}, {name: each, requests_per_unit: 200, unit: second}]}
`
	assert.ElementsMatch(t, []share{
		{Descriptor: "tenant=*", Example: "tenant=b", Shared: true, Buckets: 2}, {Descriptor: "tenant=a", Buckets: 1}, {Descriptor: "tenant=b", Buckets: 1},
	}, start(t, rulesFlag(t, rules)).sharesOf(4, "tenant", "a", "b"))
}

func TestTheShareOfAnUnlimitedRowSaysSo(t *testing.T) {
	const rules = `
domain: shop
descriptors:
  - {key: tenant, table: tenants, rate_limit: {name: rate, requests_per_unit: 300, unit: second}}
`
	r := start(t, rulesFlag(t, rules), "--table=tenants="+testenv.TempFile(t, "tenants.csv", "value,rate\na,unlimited\n"))
	assert.Equal(t, []share{{Descriptor: "tenant=a", Unlimited: true, Buckets: 1}}, r.sharesOf(1, "tenant", "a"))
}
