domain: api
attributes:
  key: {header: x-api-key}
  org: {parent_of: key, table: keys}
limits:
  - {name: office, when: {address: 203.0.113.0/24}, exempt: true}
  - {name: blocked, when: {address: {table: blocked}}, rate: 0/second}
  - {name: burst, per: org, rate: 10/day, burst: 20}
  - {name: month, when: {org: {table: orgs, group: pro}}, per: org, rate: 1000000/month, notify_at: [0.8]}
  - {name: month, per: org, rate: 1000/month}
  - {name: exports, when: {method: POST, path: /reports/*/export}, per: org, in_flight: 2}
  - {name: logins, when: {path: /login}, per: address, rate: 5/15m, charge_on: [401], cooldown: [15m, 1h]}
  - {name: tokens, when: {path: /v1/*}, per: org, rate: 2000000/day, cost: {input_tokens: 1, output_tokens: 5}}
