domain: tcp
limits:
  - {name: connections, per: address, rate: 60/hour, burst: 10}
