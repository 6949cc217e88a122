# Values for Envoy Gateway's own Helm chart, gateway-helm, that make it run envoy-rls as its rate limit service.
# Set the image. Redis is that of deploy/trial-redis.yaml.
config:
  envoyGateway:
    rateLimit:
      backend:
        type: Redis
        redis:
          url: redis.envoy-rls:6379
      timeout: 100ms
    provider:
      type: Kubernetes
      kubernetes:
        rateLimitDeployment:
          replicas: 2
          container:
            # The only change that an existing installation needs.
            image: registry.example.com/envoy-rls:dev
            env:
              # The rest mounts overlay.yaml.
              - {name: RLS_OVERLAY, value: /etc/envoy-rls/overlay.yaml}
            volumeMounts:
              - {name: overlay, mountPath: /etc/envoy-rls, readOnly: true}
          pod:
            volumes:
              - name: overlay
                configMap: {name: envoy-rls-overlay}
