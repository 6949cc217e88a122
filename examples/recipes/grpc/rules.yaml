domain: grpc
attributes:
  user: {header: x-user-id}
limits:
  - {name: exports, when: {path: /shop.Reports/Export}, per: user, rate: 3/hour, burst: 3}
  - {name: calls, per: user, rate: 100/second}
