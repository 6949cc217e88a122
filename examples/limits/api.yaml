# A request must fit every limit that applies to it, and one that is refused spends from none.
# ../envoy.yaml is what `envoy-rls generate` writes for this file.
domain: api
attributes:
  user: {header: x-user-id}
  tenant: {header: x-tenant-id}
limits:
  - {name: per-ip, per: address, rate: 600/minute}
  - {name: per-user, when: {user: "*"}, per: user, rate: 100/minute, burst: 20}
  - {name: reports, when: {path: /reports/*}, per: tenant, rate: 10/minute}
  # Without Redis, refuse: unlimited guessing is worse than no logins.
  - {name: logins, when: {path: /login}, per: address, rate: 5/minute, failure_mode: closed}
