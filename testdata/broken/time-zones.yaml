domain: shop
descriptors:
  - {key: a, rate_limit: {unit: hour, requests_per_unit: 1, time_zone: UTC}}
  - {key: b, rate_limit: {unit: day, requests_per_unit: 1, time_zone: Local}}
  - {key: c, rate_limit: {unit: day, requests_per_unit: 1, time_zone: Berlin}}
