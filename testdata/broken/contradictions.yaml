domain: shop
descriptors:
  - {key: a, rate_limit: {unlimited: true, unit: second}}
  - {key: b, rate_limit: {unlimited: true, cooldown: 1m}}
  - {key: c, exempt: true, rate_limit: {unit: second, requests_per_unit: 1}}
  - {key: d, rate_limit: {name: d, unit: second, requests_per_unit: 1, replaces: [{name: d}]}}
  - {key: e, rate_limit: {unit: second, requests_per_unit: 1, replaces: [{name: ""}, d]}}
  - {key: api_key, rate_limit: {unit: second, requests_per_unit: 1, count_by: [apikey, api_key, api_key]}}
