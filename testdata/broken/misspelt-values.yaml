domain: shop
failure_mode: close
headers: draft-6
body: json
descriptors:
  - key: user
    rate_limit: {unit: minutes, requests_per_unit: 10}
  - key: path
    rate_limit: {unit: minute, requests_per_unit: 10, algorithm: token-bucket, burst: 5}
