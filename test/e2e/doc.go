// Package e2e tests the envoy-rls program from outside, as users deploy it:
// real replicas on a real Redis behind real Envoys, run from the shipped files.
// It knows the program only by its flags, its ports and its files.
package e2e
