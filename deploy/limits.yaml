# Rules to try in a mesh: a limit for each address, and a burst of five for each user.
domain: ingress
attributes:
  user: {header: x-user-id} # Taken on trust here. In production, count by a claim.
limits:
  - {name: per-ip, per: address, rate: 600/minute}
  - {name: per-user, when: {user: "*"}, per: user, rate: 100/hour, burst: 5}
