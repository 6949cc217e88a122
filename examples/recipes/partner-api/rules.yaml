domain: egress
failure_mode: local
descriptors:
  - key: partner
    value: billing
    rate_limit: {name: billing-api, algorithm: leaky_bucket, requests_per_unit: 5, unit: second, max_wait: 2s}
