domain: shop
descriptors:
  - {key: a, rate_limit: {unit: hour, requests_per_unit: 1, burst: 5}}
  - {key: b, rate_limit: {unit: hour, requests_per_unit: 1, algorithm: token_bucket, max_wait: 1s}}
  - {key: c, rate_limit: {unit: hour, requests_per_unit: 1, algorithm: leaky_bucket}}
  - {key: d, rate_limit: {unit: hour, requests_per_unit: 1, algorithm: sliding_log, charge: always}}
  - {key: e, rate_limit: {unit: day, requests_per_unit: 1, algorithm: sliding_counter, time_zone: UTC}}
