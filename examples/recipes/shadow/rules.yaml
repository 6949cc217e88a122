domain: shadow
failure_mode: local
algorithm: sliding_log
descriptors:
  - key: user
    rate_limits:
      - {name: live, requests_per_unit: 10, unit: minute}
      - {name: trial, requests_per_unit: 5, unit: minute, shadow_mode: true}
