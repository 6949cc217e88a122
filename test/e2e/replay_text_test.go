package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"envoy-rls/internal/offline/replay"
	"envoy-rls/internal/testenv"
)

func TestReplayingTextLogsCountsAddressesAsEnvoyDid(t *testing.T) {
	t.Parallel()
	const (
		perRange  = "domain: shop\ndescriptors: [{key: masked_remote_address, rate_limit: {algorithm: token_bucket, requests_per_unit: 2, unit: day}}]"
		ownFormat = `%START_TIME(%d/%b/%Y:%H:%M:%S.%3f %z)% %REQUEST_HEADER(USER-AGENT)% from %DOWNSTREAM_REMOTE_ADDRESS% %DYNAMIC_METADATA(envoy.filters.http.ratelimit)%\n`
	)
	rules, logs := ruleFile(t, perRange), t.TempDir()
	replica := testenv.StartServiceWith(t, testenv.ServiceOptions{Args: []string{"--config", rules}, Env: []string{"RESPONSE_DYNAMIC_METADATA=true"}})
	config := strings.NewReplacer("FOLDER", logs, "OWN_FORMAT", ownFormat).Replace(testenv.RepoFile(t, "test/e2e/testdata/replay-text-envoy.yaml"))
	envoy := testenv.StartEnvoy(t, config, testenv.Hosts{"envoy-rls": {replica.GRPCAddr}, "upstream": {testenv.StartUpstream(t, nil)}})

	forwarded := []string{"192.0.2.1", "10.0.0.1, 192.0.2.2", "10.0.0.2,192.0.2.3", "198.51.100.1", "2001:db8::1", "2001:db8::2", "2001:db8::3", "2001:db8::4"}
	refusals := 0
	for _, list := range forwarded {
		if testenv.Get(t, envoy.URL, "x-forwarded-for", list, "user-agent", `a "b" "c" from d`).Status == http.StatusTooManyRequests {
			refusals++
		}
	}
	require.Equal(t, 3, refusals)

	for _, c := range []struct{ file, format, descriptor string }{
		{"default.log", "envoy", "--descriptor=masked_remote_address={x_forwarded_for}/24/64"},
		{"own.log", ownFormat, "--descriptor=masked_remote_address={downstream_remote_address}/24/64"},
		{"own.log", ownFormat, "--"}, // from the service's metadata
	} {
		log := filepath.Join(logs, c.file)
		testenv.Eventually(t, c.file, func() bool {
			text, _ := os.ReadFile(log) // It may not be there yet.
			return strings.Count(string(text), "\n") == len(forwarded)
		})
		output, err := exec.Command(testenv.Binary(t), "replay", "--config", rules, "--domain", "shop", "--json", "--log-format", c.format, c.descriptor, log).CombinedOutput()
		require.NoError(t, err, "%s", output)
		var report replay.Report
		require.NoError(t, json.Unmarshal(output, &report))
		var refused []string
		for _, client := range report.Limits[0].MostRefused {
			refused = append(refused, fmt.Sprint(client.Refused, " ", client.Client))
		}
		assert.Equal(t, []string{"2 masked_remote_address=2001:db8::/64", "1 masked_remote_address=192.0.2.0/24"}, refused, c)
	}
}
