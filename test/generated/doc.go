// Package generated sends real traffic through Envoys that have nothing but what `envoy-rls generate` prints, by both the
// rate limit API and the authorization API.
package generated
