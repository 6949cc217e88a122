domain: shop
descriptors:
  - key: path
    value: /search
    rate_limit: {unit: minute, requests_per_unit: 100}
  - key: path
    value: /search
    rate_limit: {unit: second, requests_per_unit: 10}
  - {key: path, values: [/cart, /search]}
  - {key: user}
  - {key: user, value: ""}
  - {key: remote_address, cidr: 10.0.0.0/8}
  - {key: remote_address, cidr: "::ffff:10.0.0.0/104"}
---
domain: shop
