rules: rules.yaml
domain: login
tests:
  - name: five failures lock an address out for half an hour
    steps:
      - call: {descriptor: remote_address=192.0.2.1, cost: 1} # Envoy's report of a 401
        times: 5
        every: 1m
      - call: &try {descriptor: remote_address=192.0.2.1, cost: 0} # its look before a request
        expect: {refused: 1, retry_after: 30m}
      - after: 29m
        call: *try
        expect: {refused: 1, reason: cooldown, retry_after: 1m}
      - after: 1m
        call: *try
        expect: {allowed: 1, remaining: 5}

  - name: logins that succeed cost nothing
    steps:
      - call: *try
        times: 100
        expect: {allowed: 100, remaining: 5}
