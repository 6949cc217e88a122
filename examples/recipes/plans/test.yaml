rules: rules.yaml
domain: plans
tests:
  - name: the free plan's month ends with the calendar's
    steps:
      - at: 2024-02-01T00:00:00Z
        call: plan=free,api_key=k1
        times: 1345
        every: 30m
        expect: {allowed: 1000, limit: month, retry_after: 24h}
      - at: 2024-03-01T00:00:00Z
        call: plan=free,api_key=k1
        expect: {allowed: 1}

  - name: the month's usage follows a key to another plan
    steps:
      - call: plan=pro,api_key=k1
        times: 1000
        every: 1s
      - call: plan=free,api_key=k1
        expect: {refused: 1, limit: month}

  - name: without Redis two replicas each give half a burst
    replicas: 2
    steps:
      - redis: down
        call: plan=pro,api_key=k1
        times: 200
        expect: {allowed: 100}
