domain: in-flight
attributes:
  user: {header: x-user-id}
limits:
  - {name: in-flight, per: user, in_flight: 5, lease: 2m}
