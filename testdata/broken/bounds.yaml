domain: shop
descriptors:
  - {key: a, rate_limit: {unit: hour, requests_per_unit: 10001, algorithm: sliding_log}}
  - {key: b, rate_limit: {unit: year, requests_per_unit: 1, unit_multiplier: 101}}
  - {key: c, rate_limit: {unit: hour, requests_per_unit: 1, cooldown: 876001h}}
