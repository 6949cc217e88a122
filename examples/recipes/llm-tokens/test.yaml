rules: rules.yaml
domain: llm
tests:
  - name: an answer that overspends is paid off before the next
    steps:
      - call: &look {descriptor: user=u1, cost: 0}
        expect: {allowed: 1, remaining: 10000}
      - call: {descriptor: user=u1, cost: 12499}
      - call: *look
        expect: {refused: 1, retry_after: 6h}
      - after: 6h
        call: *look
        expect: {allowed: 1, remaining: 1}
