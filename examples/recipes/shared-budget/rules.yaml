domain: shared-budget
attributes:
  plan: {header: x-plan}
limits:
  - {name: all, rate: 100/minute}
  - {name: free, unless: {plan: pro}, rate: 60/minute}
