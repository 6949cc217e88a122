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

// proxy measures what the rate limit filter adds to a request through a real Envoy.
type proxy struct {
	tb       testenv.TB
	envoy    *testenv.Envoy
	client   http.Client
	workload workload
	sent     int64
}

func startProxy(tb testenv.TB, serviceAddr string, w workload, timeout time.Duration) *proxy {
	config := testenv.Replace(tb, envoyConfig, "TIMEOUT", fmt.Sprintf("%fs", timeout.Seconds()))
	envoy := testenv.StartEnvoy(tb, config, testenv.Hosts{"service": {serviceAddr}, "upstream": {testenv.StartUpstream(tb, nil)}})
	p := &proxy{tb: tb, envoy: envoy, workload: w, client: http.Client{Transport: new(http.Transport), Timeout: time.Minute}}
	tb.Cleanup(p.client.CloseIdleConnections)

	p.run(100 * time.Millisecond)
	if !strings.Contains(testenv.Get(tb, envoy.AdminURL+"/stats").Body, "ratelimit.ok:") {
		tb.Fatalf("Envoy got no answer from the service")
	}
	return p
}

// run sends one request at a time, to the limited and the plain route in turn.
func (p *proxy) run(length time.Duration) (limited, plain loadgen.Result) {
	limitedTimes, plainTimes := loadgen.NewHistogram(), loadgen.NewHistogram()
	limited.Errors, plain.Errors = map[string]loadgen.ErrorCount{}, map[string]loadgen.ErrorCount{}
	for start := time.Now(); time.Since(start) < length; p.sent++ {
		p.get("/limited", &limited, limitedTimes)
		p.get("/plain", &plain, plainTimes)
	}
	limited.Latency, plain.Latency = limitedTimes.Percentiles(), plainTimes.Percentiles()
	return limited, plain
}

func (p *proxy) get(path string, result *loadgen.Result, times loadgen.Histogram) {
	request, err := http.NewRequest(http.MethodGet, p.envoy.URL+path, nil)
	must(p.tb, err)
	request.Header.Set("x-user", p.workload.value(p.sent%p.workload.keys))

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
