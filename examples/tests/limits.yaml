# envoy-rls test examples/tests
rules: ../limits
domain: api
tests:
  - name: a user gets a burst of 20, and what is refused spends nothing from the address
    steps:
      - call: user=u1,address=192.0.2.1
        times: 500
        expect: {allowed: 20, limit: per-user, retry_after: 1s}
      - call: address=192.0.2.1
        expect: {allowed: 1, remaining: 579}

  - name: a tenant's reports share one counter, however the path is spelt
    steps:
      - call: tenant=t1,path=/reports/1
        times: 10
      - call: tenant=t1,path=//Reports/2?format=csv
        expect: {refused: 1, limit: reports}
      - call: tenant=t2,path=/reports/1
        expect: {allowed: 1}

  - name: without Redis each replica gives its share, and no one logs in
    replicas: 2
    steps:
      - redis: down
        call: user=u1
        times: 100
        expect: {allowed: 20}
      - call: path=/login
        expect: {refused: 1, reason: backend_failure}
