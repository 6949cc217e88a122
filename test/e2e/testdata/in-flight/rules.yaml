domain: in-flight
failure_mode: open
descriptors:
  - key: user
    rate_limit: {name: in-flight, algorithm: concurrency, max: 5, lease: 2m}
