fullnameOverride: limits
clusterDomain: corp.internal
imagePullSecrets: [{name: pull}]
existingRulesConfigMap: mine
tables:
  blocked: {configMap: blocklists, list: true}
  customers: {secret: billing, key: export.csv, columns: {value: "Account: ID"}}
redis:
  urlSecret: {name: redis}
admin:
  tokenSecret: {name: admin}
  readTokenSecret: {name: dashboard}
drainSeconds: 45
extraArgs: [--failure-mode=local]
extraEnv: [{name: REDIS_TLS_CACERT, value: /etc/redis/ca.crt}]
extraVolumes: [{name: ca, secret: {secretName: redis-ca}}]
extraVolumeMounts: [{name: ca, mountPath: /etc/redis}]
httpJSON: true
serviceAccount: {create: true, annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::123456789012:role/limits"}}
initContainers:
  - {name: before, image: before, securityContext: &restricted {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}
extraContainers:
  - {name: beside, image: beside, securityContext: *restricted}
autoscaling: {enabled: true, minReplicas: 3, maxReplicas: 1000000}
podDisruptionBudget: {maxUnavailable: 25%}
podSecurityContext: {runAsUser: 1000650000}
podLabels: {team: edge, app.kubernetes.io/name: not-allowed-to-break-the-selector}
podAnnotations: {sidecar.istio.io/inject: "false"}
priorityClassName: critical
nodeSelector: {pool: edge}
tolerations: [{key: edge, operator: Exists}]
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/arch, operator: In, values: [arm64]}]}]
networkPolicy:
  enabled: true
  ambient: true
  grpcFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}}]
  httpFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
serviceMonitor: {enabled: true, labels: {release: prometheus}}
alerts: {enabled: true}
dashboard: {enabled: true}
istio:
  enabled: true
  namespace: shop
  workloadLabels: {app: shop}
  context: SIDECAR_INBOUND
  domain: shop
  failureModeDeny: true
