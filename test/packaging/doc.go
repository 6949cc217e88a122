// Package packaging tests the ways that users get envoy-rls: a release archive,
// an install from a clone, and the compose file.
package packaging
