rules: rules.yaml
domain: addresses
tests:
  - name: an anonymous network gets ten calls, then one a minute
    steps:
      - call: address=198.51.100.7
        times: 11
        expect: {allowed: 10, limit: client, retry_after: 1m}

  - name: the exempt ranges pass every limit, and spend nothing
    steps:
      - call: address=192.0.2.9,user=u1
        times: 1000
        expect: {allowed: 1000}
      - call: address=2001:db8:ff1::1,user=u1
        times: 1000
        expect: {allowed: 1000}
      - call: address=198.51.100.7,user=u1
        expect: {allowed: 1, remaining: 99}
