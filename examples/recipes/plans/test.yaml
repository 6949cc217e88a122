rules: rules.yaml
domain: plans
tables:
  keys: |
    value,parent
    k1,acme
    k2,acme
    k3,globex
  orgs: |
    value,group,expires
    acme,pro,2024-01-15
tests:
  - name: the free plan's month ends with the calendar's
    steps:
      - at: 2024-02-01T00:00:00Z
        call: key=k3
        times: 1345
        every: 30m
        expect: {allowed: 1000, limit: month, retry_after: 24h}
      - at: 2024-03-01T00:00:00Z
        call: key=k3
        expect: {allowed: 1}

  - name: the month's usage follows an organisation to another key and another plan
    steps:
      - call: key=k1
        times: 1000
        every: 1s
        expect: {allowed: 1000}
      - at: 2024-01-15T00:00:00Z
        call: key=k2
        expect: {refused: 1, limit: month}

  - name: made-up keys share their address's budget
    steps:
      - call: key=guess1,address=192.0.2.1
        times: 5
      - call: key=guess2,address=192.0.2.1
        expect: {refused: 1, limit: burst}
