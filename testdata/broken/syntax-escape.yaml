domain: shop
descriptors:
  - key: path
    regex: "\d+"
