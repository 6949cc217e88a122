domain: login
failure_mode: closed # Without Redis, refuse: unlimited guessing is worse than no logins.
descriptors:
  - key: remote_address
    rate_limit: {name: login-per-ip, algorithm: sliding_log, requests_per_unit: 5, unit: minute}
