domain: egress
limits:
  - {name: billing-api, when: {path: /billing/*}, rate: 5/second, max_wait: 2s}
