rules: rules.yaml
domain: grpc
tests:
  - name: exports have a limit of their own
    steps:
      - call: path=/shop.Reports/Export,user=u1
        times: 5
        expect: {allowed: 3, retry_after: 20m}
      - call: path=/shop.Cart/Add,user=u1
        expect: {allowed: 1, remaining: 96}
