domain: costs
attributes:
  user: {header: x-user-id}
limits:
  - {name: user, when: {path: /health}, rate: unlimited}
  - {name: user, when: {path: /reports/*/export}, per: user, rate: 100/hour, burst: 25, cost: 10}
  - {name: user, per: user, rate: 100/hour, burst: 25}
