rules: rules.yaml
domain: shared-budget
tests:
  - name: a flood of free users leaves 40 for those who pay
    steps:
      - call: plan=trial
        times: 1000
        expect: {allowed: 60, limit: free}
      - call: plan=pro
        times: 50
        expect: {allowed: 40, limit: all}
