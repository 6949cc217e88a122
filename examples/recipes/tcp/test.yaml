rules: rules.yaml
domain: tcp
tests:
  - name: ten connections at once, then one a minute
    steps:
      - call: address=192.0.2.1
        times: 15
        expect: {allowed: 10, retry_after: 1m}
