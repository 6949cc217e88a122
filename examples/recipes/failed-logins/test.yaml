rules: rules.yaml
domain: login
tests:
  - name: each lockout is longer than the last, until a quiet day
    steps:
      - &tries {call: &try "remote_address=192.0.2.1,rls.reserve=id", times: 5, expect: {allowed: 5}}
      - &failures {call: "remote_address=192.0.2.1,rls.settle=id", times: 5} # with no cost, so that each try stays spent
      - {call: *try, expect: {refused: 1, retry_after: 15m}}
      - {after: 15m, call: *try, times: 5, expect: {allowed: 5}}
      - *failures
      - {call: *try, expect: {refused: 1, retry_after: 1h}}
      - {after: 59m, call: *try, expect: {refused: 1, reason: cooldown, retry_after: 1m}}
      - {after: 25h, call: *try, times: 5, expect: {allowed: 5}}
      - *failures
      - {call: *try, expect: {refused: 1, retry_after: 15m}}

  - name: logins that are still running start no lockout
    steps:
      - *tries
      - {call: *try, expect: {refused: 1, retry_after: 1s}}

  - name: a login that succeeds costs nothing
    steps:
      - call: *try
        expect: {remaining: 4, reservations: 1}
      - call: {descriptor: "remote_address=192.0.2.1,rls.settle=id", cost: 0}
        expect: {remaining: 5, reservations: 0}
