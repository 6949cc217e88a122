domain: addresses
failure_mode: local
algorithm: token_bucket
descriptors:
  - key: remote_address
    cidr: [192.0.2.0/24, "2001:db8:0ff1::/48"]
    exempt: true
  - key: client
    value: anonymous
    descriptors:
      - key: masked_remote_address
        rate_limit: {name: anonymous, requests_per_unit: 60, unit: hour, burst: 10}
  - key: user
    rate_limit: {name: user, requests_per_unit: 100, unit: minute}
