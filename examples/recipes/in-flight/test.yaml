rules: rules.yaml
domain: in-flight
tests:
  - name: five run at once, and a place is free when its request ends
    steps:
      - call: user=u1
        times: 6
        every: 1s
        response: {after: 30s}
        expect: {allowed: 5, retry_after: 1s}
      - after: 25s
        call: user=u1
        times: 2
        response: {after: 30s}
        expect: {allowed: 1}
