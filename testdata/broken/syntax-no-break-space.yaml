domain: shop
descriptors:
  - key: user
    rate_limit: {requests_per_unit: 1, unit: hour}
