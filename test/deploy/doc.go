// Package deploy tests the Helm chart and the manifests without a cluster: it decodes them strictly into the types of
// Kubernetes, Istio and Envoy, and runs what they describe on loopback. No other package may import the Kubernetes or
// Istio types, which are slow to compile.
package deploy
