# envoy-rls and its rules, without Helm. Set the image. The namespace and Redis are those of deploy/trial-redis.yaml.
apiVersion: v1
kind: ConfigMap
metadata:
  name: envoy-rls-rules
  namespace: envoy-rls
data:
  ingress.yaml: |
    domain: ingress
    failure_mode: local
    algorithm: sliding_counter
    descriptors:
      - key: remote_address
        rate_limit: {name: per-ip, requests_per_unit: 600, unit: minute}
      - key: user
        rate_limit: {name: per-user, algorithm: token_bucket, requests_per_unit: 100, unit: hour, burst: 5}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: envoy-rls
  namespace: envoy-rls
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: envoy-rls}
  template:
    metadata:
      labels: {app.kubernetes.io/name: envoy-rls}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: envoy-rls
          image: registry.example.com/envoy-rls:dev
          args: [serve, --config=/etc/envoy-rls/rules, "--redis=redis://redis:6379", --replicas=2, --http-json=false]
          ports:
            - {name: grpc, containerPort: 8081}
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /healthcheck, port: http}
            periodSeconds: 2
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: rules, mountPath: /etc/envoy-rls/rules, readOnly: true}
      volumes:
        - name: rules
          configMap: {name: envoy-rls-rules}
---
apiVersion: v1
kind: Service
metadata:
  name: envoy-rls
  namespace: envoy-rls
spec:
  selector: {app.kubernetes.io/name: envoy-rls}
  ports:
    # The protocol makes Istio speak HTTP/2 to this port.
    - {name: grpc, port: 8081, targetPort: grpc, appProtocol: grpc}
    - {name: http, port: 8080, targetPort: http, appProtocol: http}
