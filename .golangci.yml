version: "2"

run:
  build-tags: [differential, faults, image, mesh]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [envoy-rls]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - nilerr
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  exclusions:
    presets: [std-error-handling]
  settings:
    exhaustive:
      default-signifies-exhaustive: true
      ignore-enum-types: ^time\.Duration$|protowire\.Number$ # These only have some named values.
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      checks: [all, -ST1003, -QF1008] # Names may follow Envoy's; an embedded field may be spelled out.
    depguard:
      rules:
        model:
          files: ["**/internal/limits/**", "**/internal/policy/**", "**/internal/store/**", "**/internal/engine/**", "**/internal/ledger/**", "!$test"]
          allow: [$gostd, envoy-rls/internal/limits, envoy-rls/internal/store, envoy-rls/internal/ledger, github.com/gaissmai/bart, github.com/cespare/xxhash/v2]
        connections:
          files: ["**/internal/redisbackend/redisconn/**", "!$test"]
          deny:
            - {pkg: envoy-rls/, desc: redisconn knows nothing of limits or batches}
        redis:
          files: ["!$test", "!**/internal/redisbackend/**", "!**/internal/testenv/**", "!${base-path}/test/**"]
          deny:
            - {pkg: github.com/redis/, desc: only redisbackend talks to Redis}
        size:
          files: ["**/internal/**", "!$test", "!**/internal/testenv/**"]
          deny:
            - {pkg: text/template, desc: it makes the linker keep every method; see LINK in the Makefile}
            - {pkg: html/template, desc: it makes the linker keep every method; see LINK in the Makefile}
        top:
          files: ["**/internal/**", "!$test", "!**/internal/cli/**"]
          deny:
            - {pkg: envoy-rls/internal/cli, desc: only main imports cli; server is told all that it needs in its Config}
            - {pkg: envoy-rls/internal/server$, desc: only cli runs the server}
        wiring:
          files: ["**/internal/**", "!$test", "!**/internal/server/**", "!**/internal/cli/**", "!**/internal/testenv/**", "!**/internal/authz/**"]
          deny:
            - {pkg: envoy-rls/internal/redisbackend$, desc: only server chooses a backend}
            - {pkg: envoy-rls/internal/rls$, desc: only server wires a front end}
            - {pkg: envoy-rls/internal/admin$, desc: only server wires the admin port}
        cli: # The commands use admin's client, and settings fills in the options of redisbackend and rls.
          files: ["**/internal/cli/*.go", "!$test"]
          deny:
            - {pkg: envoy-rls/internal/redisbackend, desc: only server chooses a backend}
            - {pkg: envoy-rls/internal/membackend, desc: only server chooses a backend}
            - {pkg: envoy-rls/internal/rls$, desc: only server wires a front end}
        test-support:
          files: ["!$test", "!**/internal/testenv/**", "!${base-path}/test/**"]
          deny:
            - {pkg: envoy-rls/internal/testenv, desc: the product does not link test support}
