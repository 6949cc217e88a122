rules: rules.yaml
domain: shadow
tests:
  - name: the trial limit reports, and only the live one refuses
    steps:
      - call: user=u1
        times: 5
        expect: {allowed: 5, reason: none}
      - call: user=u1
        times: 5
        expect: {allowed: 5, reason: shadow, limit: trial}
      - call: user=u1
        expect: {refused: 1, reason: over_limit, limit: live}
