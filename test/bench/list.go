package main

import (
	"fmt"
	"strings"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/loadgen"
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

// attributes are those of a request that meets one item for each key.
func (w workload) attributes(value string) loadgen.Descriptor {
	d := loadgen.Descriptor{{Key: "method", Value: "GET"}, {Key: "path", Value: "/limited/orders/7?page=2"}, {Key: "address", Value: "192.0.2.1"}}
	for _, key := range descriptorKeys()[:w.descriptors] {
		d = append(d, limits.Entry{Key: key, Value: value})
	}
	return d
}
