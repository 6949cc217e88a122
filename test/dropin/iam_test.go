package dropin

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
)

const iamRules = "{domain: api, descriptors: [{key: user, rate_limit: {requests_per_unit: 1000, unit: year}}]}"

// startWithIAM gives the service no environment but this. Neither cloud's library can look for a metadata address in
// it: AWS's is told not to, and Google's is told that the address is the mock's.
func startWithIAM(t *testing.T, redis *redistest.Server, cloud *httptest.Server, env ...string) *testenv.Service {
	t.Helper()
	return testenv.StartServiceWith(t, testenv.ServiceOptions{
		Args: []string{"--config", testenv.TempFile(t, "rules.yaml", iamRules), "--redis-timeout=20s"},
		Env: append(env, "REDIS_URL="+redis.Addr, "HOME="+t.TempDir(),
			"AWS_EC2_METADATA_DISABLED=true", "GCE_METADATA_HOST="+cloud.Listener.Addr().String()),
	})
}

// assertCounts passes only if Redis decided, since the failure mode is error.
func assertCounts(t *testing.T, service *testenv.Service) {
	t.Helper()
	call := testenv.Start(t, testenv.Binary(t), "call", "--addr", service.GRPCAddr, "--timeout=1m", "api", "user=u1")
	assert.Zero(t, call.Wait(), call.Output())
}

// signedToken follows AWS's description of Signature Version 4, apart from the SDK.
func signedToken(service string, query url.Values, at time.Time) string {
	stamp := at.UTC().Format("20060102T150405Z")
	scope := []string{stamp[:8], "eu-west-1", service, "aws4_request"}
	for name, value := range map[string]string{
		"Action": "connect", "User": "limiter", "X-Amz-Expires": "900", "X-Amz-Algorithm": "AWS4-HMAC-SHA256", "X-Amz-Date": stamp,
		"X-Amz-Credential": "AKIDTEST/" + strings.Join(scope, "/"), "X-Amz-Security-Token": "session", "X-Amz-SignedHeaders": "host",
	} {
		query.Set(name, value)
	}
	request := fmt.Sprintf("GET\n/\n%s\nhost:limits\n\nhost\n%x", query.Encode(), sha256.Sum256(nil))
	toSign := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", stamp, strings.Join(scope, "/"), sha256.Sum256([]byte(request)))
	key := []byte("AWS4" + "s3cret")
	for _, part := range slices.Concat(scope, []string{toSign}) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	return fmt.Sprintf("limits/?%s&X-Amz-Signature=%x", query.Encode(), key)
}

func TestAWSIAM(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		variable, service string
		query             url.Values
	}{
		"ElastiCache": {"REDIS_AWS_IAM_SERVERLESS=false", "elasticache", url.Values{}},
		"Serverless":  {"REDIS_AWS_IAM_SERVERLESS=true", "elasticache", url.Values{"ResourceType": {"ServerlessCache"}}},
		"MemoryDB":    {"RLS_REDIS_AWS_IAM_MEMORYDB=true", "memorydb", url.Values{}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis := redistest.Start(t)
			user := []any{"acl", "setuser", "limiter", "on", "~*", "+@all"}
			for second := range 120 {
				user = append(user, ">"+signedToken(c.service, c.query, time.Now().Add(time.Duration(second-1)*time.Second)))
			}
			redis.Do(user...)
			redis.Do("acl", "setuser", "default", "-@scripting")
			// It stands for the agent of EKS Pod Identity.
			cloud := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprintf(w, `{"AccessKeyId": "AKIDTEST", "SecretAccessKey": "s3cret", "Token": "session", "Expiration": %q}`,
					time.Now().Add(time.Hour).Format(time.RFC3339))
			}))
			defer cloud.Close()

			service := startWithIAM(t, redis, cloud, c.variable, "AWS_CONTAINER_CREDENTIALS_FULL_URI="+cloud.URL, "AWS_REGION=eu-west-1",
				"REDIS_AWS_IAM_AUTH=true", "REDIS_AWS_IAM_CACHE_NAME=Limits", "REDIS_AWS_IAM_USER_ID=limiter", "LOG_LEVEL=debug")
			assertCounts(t, service)
			assert.NotRegexp(t, "X-Amz|s3cret|has no effect", service.Output())
		})
	}
}

func TestGoogleIAMWithTokensThatRotate(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	redis.Do("acl", "setuser", "vendor", "on", ">vendor", "+@all")
	vendor := goredis.NewClient(&goredis.Options{Addr: redis.Addr, Username: "vendor", Password: "vendor"})
	defer vendor.Close()
	require.NoError(t, vendor.ACLSetUser(t.Context(), "default", "resetpass").Err())

	// Each token lasts four seconds, and Redis takes only the last two.
	var issued atomic.Int64
	cloud := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n := issued.Add(1)
		assert.NoError(t, vendor.ACLSetUser(r.Context(), "default", "resetpass", fmt.Sprint(">ya29.", n-1), fmt.Sprint(">ya29.", n)).Err())
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token": "ya29.%d", "expires_in": 4}`, n)
	}))
	defer cloud.Close()
	credentials := testenv.TempFile(t, "credentials.json", fmt.Sprintf(
		`{"type": "authorized_user", "client_id": "id", "client_secret": "s3cret", "refresh_token": "s3cret", "token_uri": %q}`, cloud.URL))

	service := startWithIAM(t, redis, cloud, "REDIS_GCP_IAM_AUTH=true", "GOOGLE_APPLICATION_CREDENTIALS="+credentials, "LOG_LEVEL=debug")
	defer service.Stop()
	assertCounts(t, service)
	testenv.Eventually(t, "the first token to be revoked", func() bool { return issued.Load() >= 3 })
	require.NoError(t, vendor.ClientKillByFilter(t.Context(), "user", "default").Err())
	assertCounts(t, service)
	assert.NotRegexp(t, "ya29|s3cret", service.Output())
}
