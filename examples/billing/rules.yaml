domain: saas
failure_mode: local
charge: allowed
descriptors:
  - key: customer
    table: customers
    group: pro
    rate_limit: {name: month, requests_per_unit: 1000000, unit: month, time_zone: UTC, retain: 35d}
  - key: customer # Anyone else is on the free plan.
    rate_limit: {name: month, requests_per_unit: 1000, unit: month, time_zone: UTC, retain: 35d}
