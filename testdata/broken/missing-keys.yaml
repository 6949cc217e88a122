descriptors:
  - value: a
  - key: ""
  - key: user
    rate_limit: {requests_per_unit: 10}
  -
