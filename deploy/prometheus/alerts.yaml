# Alerts on the metrics of /metrics. docs/on-call.md has a section for each, under the alert's name.
# A deployment is told from another by the labels namespace and job; either may be absent.
groups:
  - name: envoy-rls
    rules:
      - alert: EnvoyRLSAbsent
        expr: absent(envoy_rls_build_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of envoy-rls is being scraped.

      - alert: EnvoyRLSRedisDown
        expr: count by (namespace, job) (envoy_rls_redis_shards{state="down"} > 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Redis, or a shard of it, is down for {{ $value }} of the replicas."

      - alert: EnvoyRLSRedisErrors
        expr: sum by (namespace, job, kind) (rate(envoy_rls_redis_errors_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Redis keeps failing with errors of the kind {{ $labels.kind }}."

      - alert: EnvoyRLSFailureModeAnswers
        expr: |
          sum by (namespace, job, domain) (rate(envoy_rls_failure_mode_answers_total[2m]))
            / sum by (namespace, job, domain) (rate(envoy_rls_calls_total[2m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Failure modes answer {{ $value | humanizePercentage }} of the calls for {{ $labels.domain }}."

      # At least one refusal a second, 5% of calls, and three times the share of the hour before.
      - alert: EnvoyRLSRefusalsJump
        expr: |
          (
            (sum by (namespace, job, domain) (rate(envoy_rls_calls_total{result="refused"}[5m])) >= 1)
              / sum by (namespace, job, domain) (rate(envoy_rls_calls_total[5m])) > 0.05
          ) unless (
            sum by (namespace, job, domain) (rate(envoy_rls_calls_total{result="refused"}[5m]))
              / sum by (namespace, job, domain) (rate(envoy_rls_calls_total[5m]))
            < 3 * sum by (namespace, job, domain) (rate(envoy_rls_calls_total{result="refused"}[1h] offset 15m))
              / sum by (namespace, job, domain) (rate(envoy_rls_calls_total[1h] offset 15m))
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls for {{ $labels.domain }} are refused, far more than before."

      - alert: EnvoyRLSReloadFailed
        expr: count by (namespace, job) (envoy_rls_config_last_load_failed == 1)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The latest rules were rejected by {{ $value }} of the replicas."

      # Some descriptors match nothing by design. This is for all of them, or 20 points more than in the hour before.
      - alert: EnvoyRLSUnmatchedDescriptors
        expr: |
          (
            sum by (namespace, job, domain) (rate(envoy_rls_descriptors_total{match="unmatched"}[5m]))
              / sum by (namespace, job, domain) (rate(envoy_rls_descriptors_total[5m])) > 0.99
          ) or (
            sum by (namespace, job, domain) (rate(envoy_rls_descriptors_total{match="unmatched"}[5m]))
              / sum by (namespace, job, domain) (rate(envoy_rls_descriptors_total[5m]))
            > 0.2 + sum by (namespace, job, domain) (rate(envoy_rls_descriptors_total{match="unmatched"}[1h] offset 15m))
              / sum by (namespace, job, domain) (rate(envoy_rls_descriptors_total[1h] offset 15m))
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the descriptors for {{ $labels.domain }} match no rule."

      - alert: EnvoyRLSUnknownDomain
        expr: sum by (namespace, job) (rate(envoy_rls_unknown_domain_calls_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Calls name a domain that has no rules, so nothing limits them.

      # Not 20 ms, Envoy's default timeout: a call stops waiting for Redis before its caller would.
      - alert: EnvoyRLSSlowCalls
        expr: |
          1 - sum by (namespace, job) (rate(envoy_rls_call_duration_seconds_bucket{le="0.01"}[2m]))
            / sum by (namespace, job) (rate(envoy_rls_call_duration_seconds_count[2m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls take more than 10 ms to decide."
