// Package differential sends the same calls to envoy-rls and to envoyproxy/ratelimit, started from the same
// environment, and fails on any difference that is not deliberate.
//
//	REFERENCE=/path/to/ratelimit go test -tags differential -v ./test/differential
//
// It sees both programs only from outside, and imports none of the service's code.
package differential
