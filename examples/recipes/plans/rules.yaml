domain: plans
failure_mode: local
descriptors:
  - key: plan
    value: pro
    descriptors:
      - key: api_key
        rate_limits:
          - {name: burst, algorithm: token_bucket, requests_per_unit: 50, unit: second, burst: 100}
          - {name: month, algorithm: fixed_window, requests_per_unit: 1000000, unit: month, time_zone: UTC, count_by: [api_key]}
  - key: plan # Any other plan is the free one.
    descriptors:
      - key: api_key
        rate_limits:
          - {name: burst, algorithm: token_bucket, requests_per_unit: 10, unit: minute, burst: 5}
          - {name: month, algorithm: fixed_window, requests_per_unit: 1000, unit: month, time_zone: UTC, count_by: [api_key]}
