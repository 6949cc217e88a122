// Package dropin runs the program exactly as Istio, Contour and Envoy Gateway run envoyproxy/ratelimit: as
// /bin/ratelimit, with no arguments, in their environment. Only hosts, ports and paths are moved.
package dropin
