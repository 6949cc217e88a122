# Two Envoys, two replicas of envoy-rls, one Redis and an application.
#
#   docker compose -f examples/docker-compose.yaml up --build
#   curl -i -H 'x-user-id: alice' localhost:10000    # or 10001: the limit is the same one
#   docker compose -f examples/docker-compose.yaml exec envoy-rls envoy-rls top
#
# Each replica's status page is at localhost:6070 or 6071. It shows no client's value and changes nothing, unless you
# set RLS_ADMIN_TOKEN before "up" and give the page that token.
#
# With --profile monitoring before "up", the dashboard is at localhost:3000 and the alerts at localhost:9090/alerts.
#
# `make demo` runs the same topology from the same files without Docker.
x-envoy: &envoy
  image: envoyproxy/envoy:v1.40.2
  volumes:
    - ./envoy.yaml:/etc/envoy/envoy.yaml:ro
  depends_on: # An Envoy that finds no replica lets every request pass.
    envoy-rls: {condition: service_healthy}
    upstream: {condition: service_started}

services:
  envoy-a:
    <<: *envoy
    ports: ["127.0.0.1:10000:10000"]

  envoy-b:
    <<: *envoy
    ports: ["127.0.0.1:10001:10000"]

  envoy-rls:
    build: ..
    command: [serve, --config, /etc/envoy-rls, --redis, "redis://redis:6379"]
    deploy: {replicas: 2}
    environment:
      RLS_ADMIN_ADDR: ":6070"
      RLS_ADMIN_TOKEN: ${RLS_ADMIN_TOKEN:-}
    ports: ["127.0.0.1:6070-6071:6070"]
    healthcheck: {test: [CMD, /bin/envoy-rls, health], interval: 1s, retries: 30}
    read_only: true
    volumes:
      - ./limits:/etc/envoy-rls:ro # Edits take effect without a restart.
    depends_on:
      redis: {condition: service_healthy}

  redis:
    image: redis:8-alpine
    command: [redis-server, --save, ""]
    healthcheck: {test: [CMD, redis-cli, ping], interval: 1s, retries: 30}

  upstream:
    image: envoyproxy/envoy:v1.40.2
    volumes:
      - ./upstream.yaml:/etc/envoy/envoy.yaml:ro

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./monitoring/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../deploy/prometheus/alerts.yaml:/etc/prometheus/alerts.yaml:ro

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/envoy-rls.json
    volumes:
      - ./monitoring/grafana-datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./monitoring/grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/envoy-rls.yaml:ro
      - ../deploy/grafana/dashboard.json:/etc/grafana/dashboards/envoy-rls.json:ro
    depends_on: [prometheus]
