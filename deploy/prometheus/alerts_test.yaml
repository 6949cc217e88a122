# promtool test rules deploy/prometheus/alerts_test.yaml
# Values are one a minute. Each alert is shown to fire, and to stay silent for something that looks like it.
rule_files: [alerts.yaml]

tests:
  - name: the last replica goes
    interval: 1m
    input_series:
      - {series: 'envoy_rls_build_info{instance="a"}', values: 1+0x5 stale}
      - {series: 'envoy_rls_build_info{instance="b"}', values: 1+0x15 stale}
    alert_rule_test:
      - {alertname: EnvoyRLSAbsent, eval_time: 15m}
      - alertname: EnvoyRLSAbsent
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No replica of envoy-rls is being scraped.}

  - name: a failover, then an outage
    interval: 1m
    input_series:
      - {series: 'envoy_rls_redis_shards{instance="a", state="down"}', values: 0 1 0+0x10 1+0x10}
      - {series: 'envoy_rls_redis_shards{instance="b", state="down"}', values: 0+0x23}
      - {series: 'envoy_rls_redis_shards{instance="b", state="up"}', values: 1+0x23}
      - {series: 'envoy_rls_redis_errors_total{kind="connection"}', values: 0 9 9+0x10 69+60x10}
      - {series: 'envoy_rls_calls_total{domain="api", result="allowed"}', values: 0+6000x23}
      - {series: 'envoy_rls_failure_mode_answers_total{domain="api", mode="open"}', values: 0 900 900+0x10 3900+3000x10}
    alert_rule_test:
      - {alertname: EnvoyRLSRedisDown, eval_time: 1m}
      - {alertname: EnvoyRLSRedisErrors, eval_time: 6m}
      - {alertname: EnvoyRLSFailureModeAnswers, eval_time: 6m}
      - alertname: EnvoyRLSRedisDown
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Redis, or a shard of it, is down for 1 of the replicas."}
      - alertname: EnvoyRLSRedisErrors
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning, kind: connection}
            exp_annotations: {summary: Redis keeps failing with errors of the kind connection.}
      - alertname: EnvoyRLSFailureModeAnswers
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning, domain: api}
            exp_annotations: {summary: Failure modes answer 50% of the calls for api.}

  - name: refusals jump, beside a domain that always refuses many and one with hardly a call
    interval: 1m
    input_series:
      - {series: 'envoy_rls_calls_total{domain="api", result="allowed"}', values: 0+6000x100}
      - {series: 'envoy_rls_calls_total{domain="api", result="refused"}', values: 0+60x80 6800+2000x19}
      - {series: 'envoy_rls_calls_total{domain="login", result="allowed"}', values: 0+600x100}
      - {series: 'envoy_rls_calls_total{domain="login", result="refused"}', values: 0+600x100}
      - {series: 'envoy_rls_calls_total{domain="quiet", result="allowed"}', values: 0+5x100}
      - {series: 'envoy_rls_calls_total{domain="quiet", result="refused"}', values: 0+0x80 5+5x19}
    alert_rule_test:
      - {alertname: EnvoyRLSRefusalsJump, eval_time: 80m}
      - alertname: EnvoyRLSRefusalsJump
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning, domain: api}
            exp_annotations: {summary: "25% of the calls for api are refused, far more than before."}

  - name: bad rules are mended
    interval: 1m
    input_series:
      - {series: 'envoy_rls_config_last_load_failed{namespace="shop", instance="a"}', values: 0 1+0x4 0}
      - {series: 'envoy_rls_config_last_load_failed{namespace="shop", instance="b"}', values: 0 1+0x4 0}
      - {series: 'envoy_rls_config_last_load_failed{namespace="blog", instance="c"}', values: 0+0x6}
    alert_rule_test:
      - alertname: EnvoyRLSReloadFailed
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop}
            exp_annotations: {summary: The latest rules were rejected by 2 of the replicas.}
      - {alertname: EnvoyRLSReloadFailed, eval_time: 6m}

  - name: a key is renamed, beside a domain where half never match and one where none ever did
    interval: 1m
    input_series:
      - {series: 'envoy_rls_descriptors_total{domain="api", match="limited"}', values: 0+600x80 48300+300x19}
      - {series: 'envoy_rls_descriptors_total{domain="api", match="unmatched"}', values: 0+0x80 300+300x19}
      - {series: 'envoy_rls_descriptors_total{domain="paths", match="limited"}', values: 0+600x100}
      - {series: 'envoy_rls_descriptors_total{domain="paths", match="unmatched"}', values: 0+600x100}
      - {series: 'envoy_rls_descriptors_total{domain="typo", match="unmatched"}', values: 0+600x100}
    alert_rule_test:
      - alertname: EnvoyRLSUnmatchedDescriptors
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning, domain: api}
            exp_annotations: {summary: 50% of the descriptors for api match no rule.}
          - exp_labels: {severity: warning, domain: typo}
            exp_annotations: {summary: 100% of the descriptors for typo match no rule.}

  - name: one stray call for an unknown domain, then a steady stream
    interval: 1m
    input_series:
      - {series: envoy_rls_unknown_domain_calls_total, values: 0 1+0x10 61+60x10}
    alert_rule_test:
      - {alertname: EnvoyRLSUnknownDomain, eval_time: 6m}
      - alertname: EnvoyRLSUnknownDomain
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Calls name a domain that has no rules, so nothing limits them."}

  - name: one call in a thousand is slow, then one in ten
    interval: 1m
    input_series:
      - {series: envoy_rls_call_duration_seconds_count, values: 0+1000x20}
      - {series: 'envoy_rls_call_duration_seconds_bucket{le="0.01"}', values: 0+999x10 10890+900x9}
    alert_rule_test:
      - {alertname: EnvoyRLSSlowCalls, eval_time: 10m}
      - alertname: EnvoyRLSSlowCalls
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 10% of calls take more than 10 ms to decide.}
