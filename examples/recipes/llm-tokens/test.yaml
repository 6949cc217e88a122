rules: rules.yaml
domain: llm
tests:
  - name: parallel requests reserve what they may generate, and pay what they did
    steps:
      - call: user=u1,model=small-1,rls.max_tokens=1000
        times: 30
        response: {after: 5s, input_tokens: 50, output_tokens: 200}
        expect: {allowed: 10}
      - after: 5s
        call: user=u1,model=small-1,rls.max_tokens=1
        expect: {remaining: 7499}

  - name: a large model takes more from the same budget, and an error nothing
    steps:
      - call: user=u1,model=large-2
        response: {input_tokens: 100, output_tokens: 300}
      - call: user=u1,model=large-2
        response: {status: 500}
      - call: user=u1,model=small-1,rls.max_tokens=1
        expect: {remaining: 6799}
