// Package quota holds the quota service to docs/quota-service.md, with real Envoys on two replicas and Redis.
//
// Envoy reports every five seconds, whatever it is told, so these tests run on real time. Two are short and forgiving.
// Those behind the build tag faults take minutes, need an idle machine, and log the figures that they saw.
package quota
