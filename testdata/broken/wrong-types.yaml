domain: [shop]
descriptors:
  - key: a
    shadow_mode: maybe
    descriptors: {key: b}
  - key: c
    rate_limit: 100/minute
  - key: d
    rate_limit:
      - {unit: second, requests_per_unit: 1}
  - key: e
    metadata: text
  - user
