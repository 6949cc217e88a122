domain: shop
failure-mode: open
descriptors:
  - key: user
    ratelimit: {unit: minute, requests_per_unit: 10}
  - key: path
    rate_limit:
      unti: minute
      requestsPerUnit: 10
  - key: tenant
    colour: blue
