domain: login
failure_mode: closed
descriptors:
  - key: remote_address
    rate_limit:
      name: failed-logins
      algorithm: sliding_log
      requests_per_unit: 5
      unit: minute
      unit_multiplier: 15
      cooldown: [15m, 1h, 24h]
      forget_after: 24h
