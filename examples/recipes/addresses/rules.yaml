domain: addresses
attributes:
  user: {header: x-user-id}
limits:
  - {name: office, when: {address: [192.0.2.0/24, "2001:db8:0ff1::/48"]}, exempt: true}
  - {name: client, when: {user: "*"}, per: user, rate: 100/minute}
  - {name: client, per: address, rate: 60/hour, burst: 10}
