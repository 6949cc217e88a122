# Limits each user of the HTTPRoute named backend. Envoy Gateway turns this into Envoy's actions and the service's rules.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: BackendTrafficPolicy
metadata:
  name: per-user
  namespace: default
spec:
  targetRefs:
    - {group: gateway.networking.k8s.io, kind: HTTPRoute, name: backend}
  rateLimit:
    global:
      rules:
        # Taken on trust here. In production, have a SecurityPolicy set this header.
        - clientSelectors:
            - headers: [{name: x-user-id, type: Distinct}]
          limit: {requests: 5, unit: Minute}
        - clientSelectors:
            - headers: [{name: x-user-id, type: Distinct}]
          limit: {requests: 100000, unit: Month}
