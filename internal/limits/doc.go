// Package limits is the model: rules, how descriptors match them, the algorithms, and the [Limiter] that turns a
// [Call] into a [Verdict], failure modes included, over a [Backend] that holds the counters.
//
// It knows nothing of gRPC, Redis, YAML or metrics, and it reads no clock: time is an argument.
package limits
