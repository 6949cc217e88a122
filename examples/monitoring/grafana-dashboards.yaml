apiVersion: 1
providers:
  - name: envoy-rls
    options: {path: /etc/grafana/dashboards}
