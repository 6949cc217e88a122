domain: costs
failure_mode: local
algorithm: token_bucket
descriptors:
  - key: path
    regex: '/reports/[0-9]+/export(\?.*)?'
    descriptors:
      - key: user
        rate_limit: {name: user, requests_per_unit: 100, unit: hour, burst: 25, count_by: [user], cost: 10}
  - key: path
    regex: '/health(\?.*)?'
    descriptors:
      - key: user
        rate_limit: {name: user, requests_per_unit: 100, unit: hour, burst: 25, count_by: [user], cost: 0}
  - key: path # Every other path costs 1.
    descriptors:
      - key: user
        rate_limit: {name: user, requests_per_unit: 100, unit: hour, burst: 25, count_by: [user]}
