# Rules for either API.
domain: mesh
headers: draft-06
attributes:
  user: {header: x-user-id}
limits:
  - {name: users, when: {user: "*"}, per: user, rate: 5/year}
  - {name: addresses, when: {path: /by-address}, per: address, rate: 2/year}
