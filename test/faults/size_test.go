package faults

import (
	"fmt"
	"maps"
	"math"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	rlsconfv3 "github.com/envoyproxy/go-control-plane/ratelimit/config/ratelimit/v3"
	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/anypb"

	"envoy-rls/internal/testenv"
	"envoy-rls/internal/testenv/redistest"
	"envoy-rls/test/kube"
)

const (
	chartMiB     = 512
	largeFileMiB = 2048 // what docs/files.md asks for a file of 15 MiB

	loadedLog  = "Rules loaded"
	refusedLog = "not enough memory"
)

// goLimitMiB is what the service sets for itself in a container.
func goLimitMiB(containerMiB int) int { return containerMiB / 4 * 3 }

// sized is n at full scale, and in proportion otherwise.
func (s scale) sized(n int) int { return n * s.distinct / 1_000_000 }

// fill is head, as many items as make size bytes, and tail. An item has a number in place of each #.
func fill(size int, head, item, tail string) string {
	var text strings.Builder
	text.WriteString(head)
	for n := 0; text.Len() < size; n++ {
		text.WriteString(strings.ReplaceAll(item, "#", fmt.Sprint(n)))
	}
	return text.String() + tail
}

const largeHead = "domain: large\ndescriptors:\n"

func plainRules(size, amount int) string {
	return fill(size, largeHead, fmt.Sprintf("  - {key: user, value: u#, rate_limit: {requests_per_unit: %d, unit: minute}}\n", amount), "")
}

// startOn starts a replica with a Redis of its own, and Go's memory limit as it is in a container of that size.
func startOn(t *testing.T, containerMiB int, args []string, env ...string) *replica {
	args = append(args, "--redis", redistest.Start(t).URL, "--redis-timeout", patient.String())
	env = append(env, fmt.Sprintf("GOMEMLIMIT=%dMiB", goLimitMiB(containerMiB)))
	r := &replica{Service: testenv.StartServiceWith(t, testenv.ServiceOptions{Args: args, Env: env}), t: t}
	r.conn = testenv.Dial(t, r.GRPCAddr)
	r.Await("Redis to be up", func() bool { return r.metric(shardsUp) > 0 })
	return r
}

// reloadAfter makes a change to the rules, and waits until it is loaded or refused for want of memory.
func (r *replica) reloadAfter(change func()) (loaded bool, took time.Duration) {
	r.t.Helper()
	seen := len(r.Output())
	change()
	start := time.Now()
	r.Await("a reload", func() bool {
		log := r.Output()[seen:]
		loaded = strings.Contains(log, loadedLog)
		return loaded || strings.Contains(log, refusedLog)
	})
	return loaded, time.Since(start)
}

// amount is that of the limit on a user, or 0 if there is none.
func (r *replica) amount(domain string) int {
	r.t.Helper()
	response, err := r.send(testenv.Request(domain, "user=u1"))
	require.NoError(r.t, err)
	return int(response.GetStatuses()[0].GetCurrentLimit().GetRequestsPerUnit())
}

func (r *replica) peakWithin(containerMiB int) string {
	peak := r.peakMiB()
	assert.False(r.t, peak > float64(containerMiB), "peak memory of %.0f MiB", peak)
	return fmt.Sprintf("peak memory %.0f MiB", peak)
}

// fileEdited edits a file of that size twice.
func fileEdited(size, containerMiB int) func(*testing.T, scale) string {
	return func(t *testing.T, s scale) string {
		dir := t.TempDir()
		write := func(amount int) {
			kube.Project(t, dir, map[string]string{"large.yaml": plainRules(s.sized(size), amount)})
		}
		write(1)
		r := startOn(t, containerMiB, []string{"--config", dir})
		var slowest time.Duration
		for _, amount := range []int{2, 3} {
			_, took := r.reloadAfter(func() { write(amount) })
			require.Equal(t, amount, r.amount("large"))
			slowest = max(slowest, took)
		}
		return fmt.Sprintf("In force after %.1f s; %s", slowest.Seconds(), r.peakWithin(containerMiB))
	}
}

var neededMiB = regexp.MustCompile(`needs a Go memory limit of (\d+) MiB`)

// loadLargest offers ever smaller rules, until the replica takes them. Those come closest to its memory limit, so they
// show whether it weighs their shape rightly. It returns the longest that a refusal took.
func (r *replica) loadLargest(shape string, size int, offer func(size int)) (slowest time.Duration) {
	const step = 0.95
	for {
		seen := len(r.Output())
		before := r.amount("large")
		loaded, took := r.reloadAfter(func() { offer(size) })
		if loaded {
			r.t.Logf("%s: a size of %d loaded after %s; %s", shape, size, took, r.peakWithin(chartMiB))
			return slowest
		}
		assert.Equal(r.t, before, r.amount("large"), "the last good rules stay")
		needed, err := strconv.ParseFloat(neededMiB.FindStringSubmatch(r.Output()[seen:])[1], 64)
		require.NoError(r.t, err)
		slowest = max(slowest, took)
		size = int(float64(size) * step * max(float64(goLimitMiB(chartMiB))/needed, 0.01))
	}
}

// denseShapes give a file of about that size, each of which takes its memory in another way.
var denseShapes = map[string]func(size int) string{
	"one list in brackets":  repeated("- {key: k, values: [", "#,", "]}"),
	"one mapping in braces": repeated("- {key: k, metadata: {", "#,", "}}"),
	"a long list of values": repeated("- key: k\n  values:\n", "  - #\n", ""),
	"bare keys":             repeated("", "- key: #\n", ""),
	"nested rules":          repeated("", "- key: #\n  descriptors:\n  - key: a\n    value: b\n", ""),
	"regexes":               aTwentieth(repeated("", "- key: k\n  regex: '#x{1000}'\n", "")),
	"Unicode classes":       aTwentieth(repeated("", "- key: k\n  regex: '#\\pL{200}'\n", "")),
	"one text of stars":     repeated("- key: k\n  value: '", "a*", "'"),
	"address ranges": func(size int) string {
		var ranges strings.Builder
		for n := 0; ranges.Len() < size; n++ {
			fmt.Fprintf(&ranges, "  - %d.%d.%d.0/31\n", n>>16, n>>8&255, n&255)
		}
		return largeHead + "- key: k\n  cidr:\n" + ranges.String()
	},
	"a limits: list":            repeated("limits:\n", "- name: n#\n  rate: 1/second\n  when:\n    path: /#/*\n", ""),
	"a limits: list of regexes": aTwentieth(repeated("limits:\n", "- name: n#\n  rate: 1/second\n  when:\n    path:\n      regex: '/#x{1000}'\n", "")),
	"aliases": func(size int) string {
		list := fill(20_000, "- {key: k, values: &v [", "v#,", "]}\n")
		return repeated(list, "- {key: k#, values: *v}\n", "")(len(list) + size/1000)
	},
	"a long key above many rules": func(size int) string {
		return repeated("- key: "+strings.Repeat("k", 10_000)+"\n  descriptors:\n", "  - key: #\n", "")(10_000 + size)
	},
}

func repeated(head, item, tail string) func(size int) string {
	return func(size int) string { return fill(size, largeHead+head, item, tail) }
}

// aTwentieth is for shapes that would fill the memory even in the quick run.
func aTwentieth(shape func(size int) string) func(size int) string {
	return func(size int) string { return shape(size / 20) }
}

func denseFiles(t *testing.T, s scale) string {
	dir, overlayDir := t.TempDir(), t.TempDir()
	writeRules := func(text string) { kube.Project(t, dir, map[string]string{"large.yaml": text}) }
	writeOverlay := func(text string) { kube.Project(t, overlayDir, map[string]string{"overlay": text}) }
	writeRules(plainRules(200, 1))
	writeOverlay("overlay: []")
	r := startOn(t, chartMiB, []string{"--config", dir, "--overlay", filepath.Join(overlayDir, "overlay")})

	var slowest time.Duration
	try := func(shape string, offer func(size int)) {
		slowest = max(slowest, r.loadLargest(shape, s.sized(15<<20), offer))
	}
	for _, shape := range slices.Sorted(maps.Keys(denseShapes)) {
		try(shape, func(size int) { writeRules(denseShapes[shape](size)) })
		if s != quick {
			r.reloadAfter(func() { writeRules(plainRules(200, 1)) }) // The less it holds, the more it admits.
		}
	}
	try("four files", func(size int) {
		files := map[string]string{}
		for n := range 4 {
			files[fmt.Sprint(n, ".yaml")] = strings.Replace(plainRules(size, 1), "large", fmt.Sprint("large", n), 1)
		}
		kube.Project(t, dir, files)
	})
	r.reloadAfter(func() { writeRules(plainRules(200, 1)) })
	try("an overlay", func(size int) { writeOverlay(fill(size, "overlay:\n", "- domain: d#\n", "")) })
	return fmt.Sprintf("Each refused within %.1f s, and the old rules kept; %s", slowest.Seconds(), r.peakWithin(chartMiB))
}

// controlPlane sends each update that it is given.
type controlPlane struct {
	discoveryv3.UnimplementedAggregatedDiscoveryServiceServer
	updates chan *anypb.Any
}

func (c controlPlane) StreamAggregatedResources(stream discoveryv3.AggregatedDiscoveryService_StreamAggregatedResourcesServer) error {
	for n := 0; ; n++ {
		if _, err := stream.Recv(); err != nil {
			return err
		}
		select {
		case <-stream.Context().Done():
			return nil
		case resource := <-c.updates:
			update := &discoveryv3.DiscoveryResponse{TypeUrl: resource.GetTypeUrl(), Nonce: fmt.Sprint(n), Resources: []*anypb.Any{resource}}
			if err := stream.Send(update); err != nil {
				return err
			}
		}
	}
}

func largeUpdates(t *testing.T, s scale) string {
	listener, err := net.Listen("tcp", testenv.FreeAddr(t))
	require.NoError(t, err)
	plane, server := controlPlane{updates: make(chan *anypb.Any, 1)}, grpc.NewServer()
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(server, plane)
	go func() { _ = server.Serve(listener) }() // It ends with Stop.
	t.Cleanup(server.Stop)

	r := startOn(t, chartMiB, nil, "CONFIG_TYPE=GRPC_XDS_SOTW", "CONFIG_GRPC_XDS_SERVER_URL="+listener.Addr().String(),
		"FORCE_START_WITHOUT_INITIAL_CONFIG=true")
	offer := func(rules int, rule func(n int) *rlsconfv3.RateLimitDescriptor) {
		message := &rlsconfv3.RateLimitConfig{Domain: "large"}
		for n := range rules {
			message.Descriptors = append(message.Descriptors, rule(n))
		}
		resource, err := anypb.New(message)
		require.NoError(t, err)
		plane.updates <- resource
	}
	limited := func(amount uint32) func(int) *rlsconfv3.RateLimitDescriptor {
		limit := &rlsconfv3.RateLimitPolicy{Unit: rlsconfv3.RateLimitUnit_MINUTE, RequestsPerUnit: amount}
		return func(n int) *rlsconfv3.RateLimitDescriptor {
			return &rlsconfv3.RateLimitDescriptor{Key: "user", Value: fmt.Sprint("u", n), RateLimit: limit}
		}
	}
	r.reloadAfter(func() { offer(s.sized(100_000), limited(1)) })
	_, took := r.reloadAfter(func() { offer(s.sized(100_000), limited(2)) })
	require.Equal(t, 2, r.amount("large"))

	r.reloadAfter(func() { offer(2, limited(1)) })
	refusal := r.loadLargest("rules with a limit", s.sized(680_000), func(rules int) { offer(rules, limited(3)) })
	require.Equal(t, 3, r.amount("large"))
	r.reloadAfter(func() { offer(2, limited(1)) })
	r.loadLargest("nested rules", s.sized(680_000), func(rules int) {
		below := []*rlsconfv3.RateLimitDescriptor{{Key: "a", Value: "b"}}
		offer(rules, func(n int) *rlsconfv3.RateLimitDescriptor {
			return &rlsconfv3.RateLimitDescriptor{Key: fmt.Sprint(n), Descriptors: below}
		})
	})
	return fmt.Sprintf("In force after %.1f s; 15 MiB refused after %.1f s; %s", took.Seconds(), refusal.Seconds(), r.peakWithin(chartMiB))
}

func manyFiles(t *testing.T, s scale) string {
	file := func(n, amount int) string {
		return fmt.Sprintf("domain: d%d\ndescriptors:\n  - {key: user, rate_limit: {requests_per_unit: %d, unit: minute}}\n", n, amount)
	}
	dir, files := t.TempDir(), map[string]string{}
	for n := range s.sized(10_000) {
		files[fmt.Sprint(n, ".yaml")] = file(n, 1)
	}
	kube.Project(t, dir, files)
	r := startOn(t, chartMiB, []string{"--config", dir})

	files["0.yaml"] = file(0, 2)
	_, swap := r.reloadAfter(func() { kube.Project(t, dir, files) })
	assert.Equal(t, 2, r.amount("d0"))

	before := r.cpuSeconds()
	time.Sleep(s.outage)
	idle := (r.cpuSeconds() - before) / s.outage.Seconds()

	_, edit := r.reloadAfter(func() { require.NoError(t, os.WriteFile(filepath.Join(dir, "9.yaml"), []byte(file(9, 3)), 0o600)) })
	assert.Equal(t, 3, r.amount("d9"))
	return fmt.Sprintf("%.1f%% of a core at idle; an update in force after %.1f s, and an edit of one file after %.1f s",
		100*idle, swap.Seconds(), edit.Seconds())
}

// cpuSeconds is the CPU time used so far. Only the report needs it, and only Linux tells.
func (r *replica) cpuSeconds() float64 {
	process, err := procfs.NewProc(r.Pid())
	if err != nil {
		return math.NaN()
	}
	stat, err := process.Stat()
	require.NoError(r.t, err)
	return stat.CPUTime()
}
