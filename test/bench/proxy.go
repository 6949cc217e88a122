package main

import (
	_ "embed"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"envoy-rls/internal/loadgen"
	"envoy-rls/internal/testenv"
)

//go:embed envoy.yaml
var envoyConfig string

//go:embed quota.yaml
var quotaConfig string

// proxy measures what a filter adds to a request through a real Envoy.
type proxy struct {
	tb       testenv.TB
	envoy    *testenv.Envoy
	client   http.Client
	workload workload
	sent     int64
}

func startProxy(tb testenv.TB, config, serviceAddr string, w workload) *proxy {
	envoy := testenv.StartEnvoy(tb, config, testenv.Hosts{"service": {serviceAddr}, "upstream": {testenv.StartUpstream(tb, nil)}})
	p := &proxy{tb: tb, envoy: envoy, workload: w, client: http.Client{Transport: new(http.Transport), Timeout: time.Minute}}
	tb.Cleanup(p.client.CloseIdleConnections)
	return p
}

func startCallingProxy(tb testenv.TB, serviceAddr string, w workload, timeout time.Duration) *proxy {
	config := envoyConfig
	if w.items > 0 {
		config = w.generatedEnvoy(tb)
	}
	p := startProxy(tb, testenv.Replace(tb, config, "TIMEOUT", fmt.Sprintf("%fs", timeout.Seconds())), serviceAddr, w)
	p.run(100 * time.Millisecond)
	if !strings.Contains(testenv.Get(tb, p.envoy.AdminURL+"/stats").Body, "ratelimit.ok:") {
		tb.Fatalf("Envoy got no answer from the service")
	}
	return p
}

// startQuotaProxy returns once the service has divided a counter for each key.
func startQuotaProxy(tb testenv.TB, service replica, w workload) *proxy {
	p := startProxy(tb, quotaConfig, service.grpcAddr, w)
	testenv.Eventually(tb, "Envoy to report its buckets", func() bool {
		p.run(100 * time.Millisecond)
		return strings.Contains(testenv.Get(tb, "http://"+service.adminAddr+"/api/v1/quotas").Body, fmt.Sprintf(`"counters":%d,`, w.keys))
	})
	return p
}

// route is what came of a round's requests to one path.
type route struct {
	loadgen.Result
	envoyCPU float64 // Envoy's own, in microseconds a request
}

// run sends one request at a time. The limited and the plain route take short turns, so that a slow moment falls on
// both and Envoy's CPU time can still be told apart.
func (p *proxy) run(length time.Duration) (limited, plain route) {
	const turn = 50 // requests
	routes := []struct {
		*route
		path  string
		times loadgen.Histogram
		cpu   time.Duration
	}{{route: &limited, path: "/limited", times: loadgen.NewHistogram()}, {route: &plain, path: "/plain", times: loadgen.NewHistogram()}}
	limited.Errors, plain.Errors = map[string]loadgen.ErrorCount{}, map[string]loadgen.ErrorCount{}

	for start := time.Now(); time.Since(start) < length; {
		for i, r := range routes {
			before := testenv.CPUTime(p.tb, p.envoy.Pid())
			for range turn {
				p.get(r.path, &r.Result, r.times)
			}
			routes[i].cpu += testenv.CPUTime(p.tb, p.envoy.Pid()) - before
		}
	}
	for _, r := range routes {
		r.Latency, r.envoyCPU = r.times.Percentiles(), microsEach(r.cpu, r.Calls())
	}
	return limited, plain
}

func (p *proxy) get(path string, result *loadgen.Result, times loadgen.Histogram) {
	request, err := http.NewRequest(http.MethodGet, p.envoy.URL+path, nil)
	must(p.tb, err)
	request.Header.Set("x-user", p.workload.value(p.sent%p.workload.keys))
	if path == "/limited" {
		p.sent++
	}

	start := time.Now()
	response, err := p.client.Do(request)
	must(p.tb, err)
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	must(p.tb, err)
	took := time.Since(start)

	times.Record(took)
	result.Elapsed += took
	if response.StatusCode == http.StatusOK {
		result.Admitted++
	} else {
		result.Errors[response.Status] = loadgen.ErrorCount{Count: result.Errors[response.Status].Count + 1}
	}
}
