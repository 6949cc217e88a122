domain: login
limits:
  - name: failed-logins
    when: {method: POST, path: /login}
    per: address
    rate: 5/15m
    charge_on: [401]
    cooldown: [15m, 1h, 24h]
    failure_mode: closed
