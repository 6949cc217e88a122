# Two Envoys, two replicas of envoy-rls, one Redis and an application.
#
#   docker compose -f examples/docker-compose.yaml up --build
#   curl -i -H 'x-user-id: alice' localhost:10000    # or 10001: the limit is the same one
#
# `make demo` runs the same topology from the same files without Docker.
x-envoy: &envoy
  image: envoyproxy/envoy:v1.40.2
  volumes:
    - ../envoy/envoy.yaml:/etc/envoy/envoy.yaml:ro
  depends_on: [envoy-rls, upstream]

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
    read_only: true
    volumes:
      - ./rules:/etc/envoy-rls:ro # Edits take effect without a restart.
    depends_on: [redis]

  redis:
    image: redis:8-alpine
    command: [redis-server, --save, ""]

  upstream:
    image: envoyproxy/envoy:v1.40.2
    volumes:
      - ./upstream.yaml:/etc/envoy/envoy.yaml:ro
