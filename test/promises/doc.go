// Package promises tests five promises over seeded random rules and traffic, on virtual time:
//
//   - Global: any number of replicas admit no more than one would.
//   - Fair: a client within its limit is not refused, and under charge: allowed a refused call spends nothing.
//   - Conserved: nothing that a client does creates budget.
//   - Remembered: what was admitted while the store was away is counted once when it is back.
//   - Truthful: a client that waits for Retry-After gets in, a refusal names its limit, and what is shown as left can
//     be spent.
//
// The right answers come from docs/rules.md, never from the service's arithmetic: either from a ledger of what was
// admitted, or from a second fleet that was spared whatever should make no difference. Only fleet_test.go and
// network_test.go know the service's packages.
//
// A failure prints its seed's whole story. To run one seed again: go test ./test/promises -run 'TestName/memory/seed=7$'.
package promises
