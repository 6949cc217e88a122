// Package mesh follows docs/kubernetes.md and docs/authorization.md under the real istiod and Envoy Gateway. `make mesh` runs it, as root.
//
// The API server, etcd, the controller manager and the two controllers are real, and so are Envoy and Redis. The tests
// play the node: a container is a process, in a network namespace of its pod and a root of its own, and a Service is a TCP
// relay. Istio's proxies are plain Envoys with no agent, so they have no mTLS and capture no traffic.
//
// Everything runs in a network namespace that the tests make, and that reaches nothing else.
package mesh
