# Four limits stacked on one API. A request must fit all that apply to it, and
# one that is refused spends from none. envoy/envoy.yaml sends the descriptors.
domain: api
failure_mode: open # Without Redis, serve everyone.
algorithm: sliding_counter
descriptors:
  - key: remote_address
    rate_limit: {name: per-ip, requests_per_unit: 600, unit: minute}

  - key: user
    rate_limit: {name: per-user, algorithm: token_bucket, requests_per_unit: 100, unit: minute, burst: 20}

  - key: tenant
    descriptors:
      - key: path
        value: /reports*
        share_threshold: true # One counter for all of a tenant's reports, not one for each path.
        rate_limit: {name: tenant-reports, requests_per_unit: 10, unit: minute}

  - key: scope
    value: global
    rate_limit: {name: global, requests_per_unit: 5000, unit: second}
