# Sets what a BackendTrafficPolicy has no words for. Later entries win, and an edit needs no restart.
# Apply it before values.yaml, which mounts it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: envoy-rls-overlay
  namespace: envoy-gateway-system
data:
  overlay.yaml: |
    overlay:
      # A domain is namespace/gateway/listener, or namespace/policy for a shared rule.
      - {domain: "*", failure_mode: local}
      # Longer periods stay fixed windows.
      - {domain: "*", unit: second, algorithm: token_bucket}
      - {domain: "*", unit: minute, algorithm: sliding_counter}
