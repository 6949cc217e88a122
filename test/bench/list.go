package main

import (
	"fmt"
	"os/exec"
	"strings"

	"envoy-rls/internal/config"
	"envoy-rls/internal/feed"
	"envoy-rls/internal/limits"
	"envoy-rls/internal/loadgen"
	"envoy-rls/internal/testenv"
)

// listFile has a limit for each descriptor of the tree that it is compared with. The first is one of many, for as many routes.
func (w workload) listFile() string {
	keys := descriptorKeys()[:w.descriptors]
	var file strings.Builder
	fmt.Fprintf(&file, "domain: %s\nattributes:\n", domain)
	for _, key := range keys {
		fmt.Fprintf(&file, "  %s: {header: x-%[1]s}\n", key)
	}
	file.WriteString("limits:\n")
	rate := fmt.Sprintf("rate: %d/%s", w.amount, w.unit)
	for n := range w.items - len(keys) {
		fmt.Fprintf(&file, "  - {name: route%d, when: {method: GET, path: /api/route%[1]d/*}, per: %s, %s}\n", n, keys[0], rate)
	}
	fmt.Fprintf(&file, "  - {name: limited, when: {method: GET, path: /limited*}, per: %s, %s}\n", keys[0], rate)
	for _, key := range keys[1:] {
		fmt.Fprintf(&file, "  - {name: %s, per: %[1]s, %s}\n", key, rate)
	}
	return file.String()
}

// The request of a workload with a list, which meets one item for each key.
const (
	listedHost = "shop.example.com"
	listedPath = "/limited/orders/7?page=2"
)

// attributes are what a generated Envoy sends by the rate limit API.
func (w workload) attributes(value string) loadgen.Descriptor {
	setup := feed.New(config.Parse([]config.File{{Data: []byte(w.listFile())}}, config.Options{}).Rules.Domains[0]).Setup
	d := loadgen.Descriptor{
		{Key: feed.RequestKey, Value: string(setup)}, {Key: string(feed.Method), Value: "GET"}, {Key: string(feed.Host), Value: listedHost},
		{Key: string(feed.Path), Value: listedPath}, {Key: feed.RemoteAddressKey, Value: "192.0.2.1"},
	}
	for _, key := range descriptorKeys()[:w.descriptors] {
		d = append(d, limits.Entry{Key: string(feed.Header("x-" + key)), Value: value})
	}
	return d
}

// headers are what Envoy sends by the authorization API: all that an API client's request has.
func (w workload) headers(value string) loadgen.Descriptor {
	d := loadgen.Descriptor{
		{Key: ":method", Value: "GET"}, {Key: ":scheme", Value: "https"}, {Key: ":authority", Value: listedHost}, {Key: ":path", Value: listedPath},
		{Key: "user-agent", Value: "example-client/2.4 (linux; amd64)"}, {Key: "accept", Value: "application/json"},
		{Key: "accept-encoding", Value: "gzip, br"}, {Key: "authorization", Value: "Bearer " + strings.Repeat("t", 300)},
		{Key: "x-forwarded-for", Value: "192.0.2.1"}, {Key: "x-forwarded-proto", Value: "https"}, {Key: "x-envoy-external-address", Value: "192.0.2.1"},
		{Key: "x-request-id", Value: "7d1c9a52-3b1e-4f0a-9c55-2f6f1e0b8a41"},
	}
	for _, key := range descriptorKeys()[:w.descriptors] {
		d = append(d, limits.Entry{Key: "x-" + key, Value: value})
	}
	return d
}

// generatedEnvoy is what `envoy-rls generate` prints, with a route that asks nobody and the placeholder of envoy.yaml.
func (w workload) generatedEnvoy(tb testenv.TB) string {
	config, err := exec.Command(testenv.Binary(tb), "generate", "--config", testenv.TempFile(tb, "rules.yaml", w.listFile()),
		"--for", "envoy", "--service", "service:8081", "--upstream", "upstream:80").Output()
	must(tb, err)
	const plain = `{match: {path: /plain}, route: {cluster: upstream}, typed_per_filter_config: {envoy-rls.` + domain +
		`: {"@type": type.googleapis.com/envoy.config.route.v3.FilterConfig, disabled: true}}}, `
	return testenv.Replace(tb, testenv.Replace(tb, string(config), "routes: [", "routes: ["+plain), "timeout: 0.1s", "timeout: TIMEOUT")
}
