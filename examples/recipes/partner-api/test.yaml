rules: rules.yaml
domain: egress
tests:
  - name: a rush is spread over two seconds, and the rest of it refused
    timeout: 3s # the filter's
    steps:
      - call: path=/billing/invoices
        times: 11
        expect: {allowed: 11, hold: 2s}
      - call: path=/billing/invoices
        expect: {refused: 1, retry_after: 1s}

  - name: calls at the partner's pace are not held
    steps:
      - call: path=/billing/invoices
        times: 100
        every: 200ms
        expect: {allowed: 100, hold: none}
