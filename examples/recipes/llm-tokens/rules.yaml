domain: llm
attributes:
  user: {header: x-user-id}
limits:
  - {name: tokens, when: {model: large-*}, per: user, rate: 10000/day, cost: {input_tokens: 2, output_tokens: 10}}
  - {name: tokens, per: user, rate: 10000/day, cost: tokens}
