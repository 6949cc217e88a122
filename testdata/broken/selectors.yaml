domain: shop
descriptors:
  - {key: a, value: x, regex: x}
  - {key: b, values: [], exempt: true}
  - key: c
    cidr:
    exempt: true
  - {key: d, regex: "", exempt: true}
  - {key: e, cidr: [10.0.0.0/33, office]}
  - {key: f, regex: '(?!admin).*'}
  - {key: g, value: /files, share_threshold: true}
