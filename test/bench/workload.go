package main

import (
	"fmt"
	"slices"
	"strings"

	"envoy-rls/internal/loadgen"
)

const (
	domain   = "bench"
	baseline = "one" // the workload that the others vary

	// hotAmount a year outlasts a round, and refills a token bucket by less than one in a round of a few seconds.
	hotAmount = 5_000_000
)

// A mode is how a workload's rounds are driven and checked.
type mode int

const (
	closedLoop   mode = iota
	counted           // a closed loop on a new key each round, whose count is then read back
	flood             // a closed loop in which every call should be refused
	fixedRate         // calls sent on a schedule, however fast they are answered
	throughEnvoy      // HTTP requests, one at a time
	reporting         // streams that report buckets, as Envoy's quota filter does
)

type workload struct {
	name, title string
	mode        mode
	rivals      []string // the kinds of contender that run beside envoy-rls
	// A variant takes turns with the workload of this name, so that the two can be compared.
	variantOf string
	// With swapOnly envoy-rls runs only as it does after an image swap, whichever algorithms were chosen.
	swapOnly bool
	// With quota envoy-rls is used through its quota service, and a round lasts as long as Envoy takes to report.
	quota bool
	check bool     // it is asked by the authorization API
	env   []string // of envoy-rls and the reference alike
	rate  float64  // calls a second at a fixed rate; 0 for 80% of the reference's throughput on the baseline

	descriptors           int
	keys                  int64
	rules                 int
	items                 int   // of a `limits:` list that takes the place of the tree; a request meets as many as it has descriptors
	rows                  int64 // of a table that the keys are looked up in
	amount                int
	unit                  string
	connections, inFlight int
	replicas, shards      int
}

// workloads are in the order of the report, everyday load first. Variants follow what they vary.
func workloads() []workload {
	like := func(name, title string, rivals []string, change func(*workload)) workload {
		w := workload{
			name: name, title: title, rivals: rivals,
			// No call is refused, and no counter expires before the end.
			descriptors: 1, keys: 100_000, rules: 100, amount: 10_000, unit: "month",
			connections: 4, inFlight: 32, replicas: 1, shards: 1,
		}
		change(&w)
		return w
	}
	// The reference takes many seconds to make 100,000 counters, so workloads that are not about their number have fewer.
	const fewKeys = 10_000
	all, asShipped := []string{empty, shipped, tuned}, []string{shipped}
	exhausted := func(w *workload) { w.mode, w.keys, w.amount = flood, 1, 100 }
	return []workload{
		like("everyday", "Everyday load", asShipped, func(w *workload) { w.mode, w.rate, w.keys = fixedRate, 2000, fewKeys }),
		like("single", "One call at a time", all, func(w *workload) { w.keys, w.connections, w.inFlight = fewKeys, 1, 1 }),
		like("envoy", "Through Envoy", []string{empty, shipped}, func(w *workload) { w.mode, w.keys = throughEnvoy, fewKeys }),
		like("generated", "Through an Envoy from generate, one of a list's 50 items", nil, func(w *workload) {
			w.variantOf, w.mode, w.keys, w.items = "envoy", throughEnvoy, fewKeys, 50
		}),
		like("quota", "Through Envoy's quota filter, 100 buckets", []string{calling, shipped}, func(w *workload) {
			w.mode, w.quota, w.keys, w.unit = throughEnvoy, true, 100, "second"
		}),
		like("reports", "Quota reports: 100 streams of 500 buckets", nil, func(w *workload) {
			w.mode, w.quota, w.keys, w.unit, w.connections = reporting, true, 500, "second", 100
		}),
		like(baseline, "Saturated, one primary, 100,000 keys", all, func(*workload) {}),
		like("keys", "Ten times the keys", nil, func(w *workload) { w.variantOf, w.keys = baseline, 10*w.keys }),
		like("rules", "Ten times the rules", nil, func(w *workload) { w.variantOf, w.rules = baseline, 10*w.rules }),
		like("connections", "Ten times the connections", []string{empty}, func(w *workload) {
			w.variantOf, w.connections = baseline, 10*w.connections
		}),
		like("table", "A table of a million rows", nil, func(w *workload) { w.variantOf, w.rows = baseline, 1_000_000 }),
		like("three", "Three descriptors, 100,000 keys each", asShipped, func(w *workload) { w.descriptors = 3 }),
		like("items", "Three of a list's 50 items", nil, func(w *workload) { w.variantOf, w.descriptors, w.items = "three", 3, 50 }),
		like("long", "Three of a list's 5,000 items", nil, func(w *workload) { w.variantOf, w.descriptors, w.items = "items", 3, 5000 }),
		like("check", "Three of 50 items, by the authorization API", nil, func(w *workload) {
			w.variantOf, w.descriptors, w.items, w.check = "items", 3, 50, true
		}),
		like("hot", "One hot key, three replicas", asShipped, func(w *workload) {
			w.mode, w.keys, w.amount, w.unit, w.replicas = counted, 1, hotAmount, "year", 3
		}),
		like("rate", "Near the reference's capacity", []string{shipped, tuned}, func(w *workload) { w.mode, w.keys = fixedRate, fewKeys }),
		like("cluster", "Saturated, three Cluster shards, 10,000 keys", asShipped, func(w *workload) { w.shards, w.keys = 3, fewKeys }),
		like("flood", "A flood on one exhausted key", []string{empty, shipped}, exhausted),
		like("cached", "A flood on one exhausted key, local cache on", asShipped, func(w *workload) {
			exhausted(w)
			w.swapOnly, w.env = true, []string{"LOCAL_CACHE_SIZE_IN_BYTES=1000000"}
		}),
	}
}

func workloadNames() []string {
	var names []string
	for _, w := range workloads() {
		names = append(names, w.name)
	}
	return append(names, usageWorkload)
}

func named(name string) workload { return workloads()[slices.Index(workloadNames(), name)] }

// stages groups the chosen workloads into those that take turns. It adds those that they rest on.
func stages(chosen []string) [][]workload {
	all, wanted := workloads(), slices.Clone(chosen)
	for _, w := range slices.Backward(all) {
		switch {
		case !slices.Contains(wanted, w.name):
		case w.mode == fixedRate && w.rate == 0:
			wanted = append(wanted, baseline)
		default:
			wanted = append(wanted, w.variantOf)
		}
	}
	var stages [][]workload
	for _, w := range all {
		switch {
		case !slices.Contains(wanted, w.name):
		case w.variantOf != "":
			stages[len(stages)-1] = append(stages[len(stages)-1], w)
		default:
			stages = append(stages, []workload{w})
		}
	}
	return stages
}

// descriptorKeys are the keys of a call's descriptors, each of which has a counter of its own for every value.
func descriptorKeys() []string { return []string{"user", "api_key", "client"} }

// ruleFile gives the first users a rule each, and the rest a shared one. Without rows, it holds no key that the
// reference lacks.
func (w workload) ruleFile() string {
	if w.items > 0 {
		return w.listFile()
	}
	var file strings.Builder
	fmt.Fprintf(&file, "domain: %s\ndescriptors:\n", domain)
	limit := fmt.Sprintf("rate_limit: {requests_per_unit: %d, unit: %s}", w.amount, w.unit)
	for _, key := range descriptorKeys() {
		if key == "user" && w.rows > 0 {
			file.WriteString(w.tableRules())
		} else {
			fmt.Fprintf(&file, "  - {key: %s, %s}\n", key, limit)
		}
	}
	for n := range w.rules - len(descriptorKeys()) {
		fmt.Fprintf(&file, "  - {key: user, value: %q, %s}\n", w.value(int64(n)), limit)
	}
	return file.String()
}

// value is key number n as the load generator writes it.
func (w workload) value(n int64) string {
	return fmt.Sprintf("%0*d", len(fmt.Sprint(w.keys-1)), n)
}

func (w workload) request(value string) loadgen.Request {
	r := loadgen.Request{Domain: domain, Keys: w.keys}
	if w.check {
		r.Descriptors, r.Check = []loadgen.Descriptor{w.headers(value)}, true
		return r
	}
	if w.items > 0 {
		r.Descriptors = []loadgen.Descriptor{w.attributes(value)}
		return r
	}
	for _, key := range descriptorKeys()[:w.descriptors] {
		r.Descriptors = append(r.Descriptors, loadgen.Descriptor{{Key: key, Value: value}})
	}
	return r
}
