domain: shop
descriptors:
  - key: a
    rate_limits:
      - {unit: second, requests_per_unit: 1}
      - {name: daily, unit: day, requests_per_unit: 1}
      - {name: daily, unit: day, requests_per_unit: 2}
      - {name: none, unlimited: true}
  - key: b
    rate_limits: []
  - key: c
    rate_limit: {unit: second, requests_per_unit: 1}
    rate_limits: [{name: daily, unit: day, requests_per_unit: 1}]
