domain: shadow
attributes:
  user: {header: x-user-id}
limits:
  - {name: live, per: user, rate: 10/minute}
  - {name: trial, per: user, rate: 5/minute, shadow_mode: true}
