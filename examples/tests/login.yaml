rules: ../rules
domain: login
tests:
  - name: five tries in any minute
    steps:
      - call: remote_address=192.0.2.1
        times: 6
        every: 10s
        expect: {allowed: 5, retry_after: 10s}
      - after: 10s
        call: remote_address=192.0.2.1
        times: 2
        expect: {allowed: 1}

  - name: without Redis no one logs in
    steps:
      - redis: down
        call: remote_address=192.0.2.1
        expect: {refused: 1, reason: backend_failure, retry_after: 1s}
      - redis: up
        call: remote_address=192.0.2.1
        expect: {allowed: 1, reason: none}
