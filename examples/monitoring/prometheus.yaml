global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [/etc/prometheus/alerts.yaml]

scrape_configs:
  - job_name: envoy-rls
    dns_sd_configs: # Compose gives the name an address for each replica.
      - {names: [envoy-rls], type: A, port: 8080, refresh_interval: 5s}
