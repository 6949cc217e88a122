package upgrade

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"envoy-rls/internal/testenv"
)

// releases are the released commits, oldest first.
var releases = []string{testenv.Release[:7], "4b95c5b"}

// build returns a release's program. It uses the settings of `make build`, and so the packages that that has compiled.
func build(t *testing.T, commit string) string {
	dir := t.TempDir()
	run := func(dir, program string, args ...string) {
		cmd := exec.Command(program, args...)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s: %s\nIn a shallow clone, run git fetch --unshallow first.", cmd, output)
	}
	run(testenv.RepoPath(t, "."), "git", "archive", "--output", filepath.Join(dir, "source.tar"), commit)
	run(dir, "tar", "-xf", "source.tar")
	run(dir, "go", "build", "-trimpath", "-buildvcs=false", "-o", "envoy-rls", "./cmd/envoy-rls")
	return filepath.Join(dir, "envoy-rls")
}

// releasedUser returns the Redis user that the latest release's docs give, as redis-server's arguments.
func releasedUser(t *testing.T, password, prefix string) []string {
	docs, err := exec.Command("git", "grep", "-h", "^ACL SETUSER", releases[len(releases)-1], "--", ":/docs").Output()
	require.NoError(t, err)
	command := regexp.MustCompile(`(?m)^ACL SETUSER (rls .*)$`).FindSubmatch(docs)
	require.NotNil(t, command)
	user := strings.NewReplacer("PASSWORD", password, "PREFIX", prefix).Replace(string(command[1]))
	return append([]string{"--user"}, strings.Fields(user)...)
}

// replica is a running program of any release, with the domain api.
type replica struct {
	*testenv.Service
	t      *testing.T
	binary string
	api    rlsv3.RateLimitServiceClient
}

func start(t *testing.T, binary string, args ...string) replica {
	service := testenv.StartServiceWith(t, testenv.ServiceOptions{Binary: binary, Args: args})
	service.AwaitOutput("Redis is up")
	return replica{service, t, binary, rlsv3.NewRateLimitServiceClient(testenv.Dial(t, service.GRPCAddr))}
}

// call reports whether a call passes.
func (r replica) call(cost uint32, descriptor string) bool {
	r.t.Helper()
	request := testenv.Request("api", descriptor)
	request.HitsAddend = cost
	return r.send(request)
}

// report sends a descriptor with its own cost, which is a refund if it is negative.
func (r replica) report(cost int64, descriptor string) bool {
	r.t.Helper()
	request := testenv.Request("api", descriptor)
	request.Descriptors[0].HitsAddend = wrapperspb.UInt64(uint64(max(cost, -cost)))
	request.Descriptors[0].IsNegativeHits = cost < 0
	return r.send(request)
}

func (r replica) send(request *rlsv3.RateLimitRequest) bool {
	r.t.Helper()
	response, err := r.api.ShouldRateLimit(r.t.Context(), request)
	require.NoError(r.t, err)
	require.NotEqual(r.t, "backend_failure", response.GetDynamicMetadata().GetFields()["reason"].GetStringValue())
	return response.GetOverallCode() == rlsv3.RateLimitResponse_OK
}

// passes makes n calls that cost 1, and counts those that pass.
func (r replica) passes(n int, descriptor string) (passed int) {
	r.t.Helper()
	for range n {
		if r.call(1, descriptor) {
			passed++
		}
	}
	return passed
}

// run has the replica's own program run a command against its admin port.
func (r replica) run(line string) []byte {
	r.t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(r.binary, append(strings.Fields(line), "--admin", r.AdminAddr)...)
	cmd.Env = []string{}
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	require.NoError(r.t, err, "%s: %s", cmd, &stderr)
	return output
}

// ask runs a command with --json.
func ask[T any](r replica, line string) (answer T) {
	r.t.Helper()
	require.NoError(r.t, json.Unmarshal(r.run(line+" --json"), &answer))
	return answer
}

// counter is one limit in the output of inspect.
type counter struct {
	Remaining    int `json:"remaining"`
	ResetIn      int `json:"reset_in_seconds"`
	Cooldown     int `json:"cooldown_in_seconds"`
	Reservations int `json:"reservations"`
	Offences     int `json:"offences"`
}

// counter returns the descriptor's last limit.
func (r replica) counter(descriptor string) counter {
	r.t.Helper()
	counters := ask[struct{ Counters []counter }](r, "inspect api "+descriptor).Counters
	require.NotEmpty(r.t, counters, descriptor)
	return counters[len(counters)-1]
}
