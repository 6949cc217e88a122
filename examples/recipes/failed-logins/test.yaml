rules: rules.yaml
domain: login
tests:
  - name: logins that succeed cost nothing
    steps:
      - call: method=POST,path=/login,address=192.0.2.1
        times: 100
        expect: {allowed: 100}

  - name: each lockout is longer
    steps:
      - call: method=POST,path=/login,address=192.0.2.1
        times: 6
        response: {status: 401}
        expect: {allowed: 5, reason: over_limit}
      - after: 30m
        call: method=POST,path=/login,address=192.0.2.1
        times: 6
        response: {status: 401}
        expect: {allowed: 5, retry_after: 1h}

  - name: logins that are still running start no lockout
    steps:
      - call: method=POST,path=/login,address=192.0.2.1
        times: 6
        response: {after: 1s}
        expect: {allowed: 5}
      - after: 1s
        call: method=POST,path=/login,address=192.0.2.1
        expect: {allowed: 1}

  - name: a client that hangs up keeps its try
    steps:
      - call: method=POST,path=/login,address=192.0.2.1
        times: 20
        response: {status: none}
        expect: {allowed: 5}
