domain: shop
descriptors:
  - key: user
    burst_limit: 150
    cooldown: 30m
    timezone: UTC
    rate_limit:
      unit: second
      requests_per_unit: 100
      failure_mode: open
