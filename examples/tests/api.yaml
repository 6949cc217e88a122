# envoy-rls test examples/tests/*.yaml
rules: ../rules
domain: api
tests:
  - name: a user gets a burst of 20, then 100 a minute
    steps:
      - call: user=u1
        times: 25
        expect: {allowed: 20, refused: 5, limit: per-user, retry_after: 1s}
      - after: 600ms
        call: user=u1
        times: 100
        every: 600ms
        expect: {allowed: 100, remaining: 0}

  - name: a refused call spends nothing from the other limits
    steps:
      - call: [remote_address=192.0.2.1, user=u1]
        times: 500
        expect: {allowed: 20}
      - call: remote_address=192.0.2.1
        expect: {allowed: 1, remaining: 579}

  - name: a tenant's reports share one counter, and other paths have none
    steps:
      - call: tenant=t1,path=/reports/1
        times: 10
      - call: tenant=t1,path=/reports/2?format=csv
        expect: {refused: 1, limit: tenant-reports}
      - call: tenant=t2,path=/reports/1
        expect: {allowed: 1}
      - call: tenant=t1,path=/orders
        expect: {matched: false}

  - name: without Redis everyone is served
    steps:
      - redis: down
        call: user=u1
        times: 1000
        expect: {allowed: 1000, reason: backend_failure}
