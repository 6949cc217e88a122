package quota

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"envoy-rls/internal/testenv"
)

// mesh is Envoys on the shipped configuration, which prefer each of two replicas in turn.
type mesh struct {
	*testenv.Stack
	t        *testing.T
	upstream string
	config   string    // of each Envoy
	began    time.Time // the first flow
}

// startMesh starts three Envoys. It takes the descriptors of the domain mesh. edit, if not nil, changes Envoy's configuration.
func startMesh(t *testing.T, descriptors string, edit func(string) string, args ...string) *mesh {
	rules := testenv.TempFile(t, "rules.yaml", "domain: mesh\nfailure_mode: local\ndescriptors:\n"+descriptors)
	m := &mesh{t: t, Stack: testenv.StartStack(t, testenv.StackOptions{Rules: rules, Replicas: 2, Args: args}), upstream: testenv.StartUpstream(t, nil)}

	const endpoint = "{address: envoy-rls, port_value: 8081}}}\n"
	config := testenv.Replace(t, testenv.RepoFile(t, "envoy/quota/envoy.yaml"), endpoint,
		endpoint+"          - {priority: 1, lb_endpoints: [{endpoint: {address: {socket_address: {address: standby}}}}]}\n")
	if edit != nil {
		config = edit(config)
	}
	m.config = config
	m.grow(3)
	return m
}

// grow starts Envoys until there are so many.
func (m *mesh) grow(envoys int) {
	for i := len(m.Envoys); i < envoys; i++ {
		m.Envoys = append(m.Envoys, testenv.StartEnvoy(m.t, m.config, testenv.Hosts{
			"envoy-rls": {m.Replicas[i%2].GRPCAddr}, "standby": {m.Replicas[1-i%2].GRPCAddr}, "upstream": {m.upstream},
		}))
	}
}

// second is how many whole seconds have passed since the first flow began.
func (m *mesh) second() int { return int(time.Since(m.began) / time.Second) }

// runUntil returns when the requests that were sent before that second have had time to be answered.
func (m *mesh) runUntil(second int) {
	time.Sleep(time.Until(m.began.Add(time.Duration(second)*time.Second + 100*time.Millisecond)))
}

// try runs an on-call command against the second replica.
func (m *mesh) try(args ...string) (string, error) {
	output, err := exec.Command(testenv.Binary(m.t), append(args, "--admin", m.Replicas[1].AdminAddr)...).CombinedOutput()
	return string(output), err
}

// run is try for a command that must succeed.
func (m *mesh) run(args ...string) string {
	m.t.Helper()
	output, err := m.try(args...)
	require.NoError(m.t, err, "%s", output)
	return output
}

// metric adds up the series that start with a text, over the replicas that run.
func (m *mesh) metric(start string) (sum float64) {
	for _, r := range m.Replicas {
		if r.Exited() {
			continue
		}
		for line := range strings.Lines(r.Metrics()) {
			if strings.HasPrefix(line, start) {
				value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
				require.NoError(m.t, err)
				sum += value
			}
		}
	}
	return sum
}
