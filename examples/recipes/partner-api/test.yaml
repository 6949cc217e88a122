rules: rules.yaml
domain: egress
tests:
  - name: a rush is spread over two seconds, and the rest of it refused
    timeout: 3s # the filter's
    steps:
      - call: partner=billing
        times: 11
        expect: {allowed: 11, hold: 2s}
      - call: partner=billing
        expect: {refused: 1, retry_after: 1s}

  - name: calls at the partner's pace are not held
    steps:
      - call: partner=billing
        times: 100
        every: 200ms
        expect: {allowed: 100, hold: none}
