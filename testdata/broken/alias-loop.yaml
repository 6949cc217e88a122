domain: shop
descriptors: &self
  - key: a
    descriptors: *self
