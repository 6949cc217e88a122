domain: shop
descriptors:
  - key: path
     value: /a
