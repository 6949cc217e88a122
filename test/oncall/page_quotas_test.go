package oncall

import (
	"testing"
	"time"

	rlqsv3 "github.com/envoyproxy/go-control-plane/envoy/service/rate_limit_quota/v3"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"envoy-rls/internal/testenv"
)

func TestThePageShowsWhatIsLeftOfALongQuota(t *testing.T) {
	t.Parallel()
	r := testenv.StartService(t, "--config", testenv.TempFile(t, "rules.yaml", `{domain: mesh, descriptors: [
  {key: tenant, value: steady, rate_limit: {name: rate, algorithm: token_bucket, requests_per_unit: 500, unit: second}},
  {key: tenant, value: large, rate_limit: {name: day, algorithm: fixed_window, requests_per_unit: 10000000, unit: day}},
  {key: tenant, value: spent, rate_limit: {name: year, algorithm: fixed_window, requests_per_unit: 2000, unit: year}}]}`))
	b := startBrowser(t)
	b.open("http://" + r.AdminAddr + "/")

	reports := &rlqsv3.RateLimitQuotaUsageReports{Domain: "mesh"}
	for _, tenant := range []string{"steady", "large", "spent"} {
		reports.BucketQuotaUsages = append(reports.BucketQuotaUsages, &rlqsv3.RateLimitQuotaUsageReports_BucketQuotaUsage{
			BucketId: &rlqsv3.BucketId{Bucket: map[string]string{"tenant": tenant}}, TimeElapsed: durationpb.New(time.Minute), NumRequestsAllowed: 450 * 60,
		})
	}
	stream, err := rlqsv3.NewRateLimitQuotaServiceClient(testenv.Dial(t, r.GRPCAddr)).StreamRateLimitQuotas(t.Context())
	require.NoError(t, err)
	require.NoError(t, stream.Send(reports))

	b.see("#quota-list", "450/s 450/s 500/s")
	b.see("#quota-list", "450/s 450/s 9,973,000 left")
	b.see("#quota-list", "450/s 450/s spent")
	b.see("#tiles", "1,350/s")
}
