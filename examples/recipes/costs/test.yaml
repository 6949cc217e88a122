rules: rules.yaml
domain: costs
tests:
  - name: exports take ten from the bucket that other paths use
    steps:
      - call: path=/reports/7/export?format=csv,user=u1
        times: 3
        expect: {allowed: 2, retry_after: 3m}
      - call: path=/orders,user=u1
        times: 6
        expect: {allowed: 5, retry_after: 36s}

  - name: health checks are free
    steps:
      - call: path=/health,user=u1
        times: 1000
        expect: {allowed: 1000}
      - call: path=/orders,user=u1
        expect: {remaining: 24}
