# Required: image, rules or existingRulesConfigMap, and redis.url or redis.urlSecret.

# A released chart names its release's image here. In a clone, build one from the Dockerfile and push it to your registry.
image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Rule files by name, each as text or as YAML. A change reaches running pods without a restart.
#   --set-file rules.api=examples/limits/api.yaml
# or
#   rules:
#     api:
#       domain: api
#       limits:
#         - {name: clients, per: address, rate: 100/minute}
rules: {}
# In place of rules: a ConfigMap of yours, each key of which is a rule file.
existingRulesConfigMap: ""

# Tables that come from CSV files and not from Redis, by name; see docs/plans.md.
#   --set-file tables.customers=customers.csv
# Such tables and the rules may have 750 KiB together, and about 480 KiB if they are random keys, which Helm cannot compress.
# Or from a ConfigMap or Secret of yours, of up to 1 MiB, where the key is NAME.csv unless you give one:
#   tables:
#     blocked: {configMap: blocklists, key: drop.txt, list: true}
#     customers: {secret: billing, key: export.csv, columns: {value: ID, group: Plan}}
tables: {}

redis:
  # Such as redis://redis:6379. Anyone who can read the Deployment can read this, so keep passwords in a Secret.
  url: ""
  # In place of url: a Secret that holds the whole URL.
  urlSecret: {name: "", key: url}
  # A Secret that holds the password alone, or user:password.
  passwordSecret: {name: "", key: password}

admin:
  # With a token the admin port is open to the cluster. Without one it listens on the pod's loopback, which
  # kubectl exec and kubectl port-forward reach.
  tokenSecret: {name: "", key: token}
  # A token that sees as much and changes nothing, as for a customer dashboard. It opens the port too.
  readTokenSecret: {name: "", key: token}

# Serves /json, with which any budget can be spent, on the port that probes and Prometheus use.
httpJSON: false

# The pods' identity, which an IAM login to Redis goes by; see docs/redis.md. By default it is the namespace's.
serviceAccount:
  create: false
  # By default the name of the other objects. Without create, a ServiceAccount of yours.
  name: ""
  annotations: {} # such as {eks.amazonaws.com/role-arn: ...}

# How long a stopping pod goes on answering, so that every Envoy learns of it first.
drainSeconds: 10

# Any other setting, as a flag or a variable, and the files that it needs.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
# More containers in each pod, as Kubernetes writes them. They can mount extraVolumes.
initContainers: []
extraContainers: []

# Not used with autoscaling.
replicas: 2

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  # Percent of resources.requests.cpu.
  targetCPUUtilization: 70

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# No CPU limit: a throttled pod misses Envoy's deadline.
resources:
  requests: {cpu: 250m, memory: 128Mi}
  limits: {memory: 512Mi}

# With securityContext, this meets the "restricted" Pod Security Standard. The image names its own user, and runs as any.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Pods are spread over each of these node labels, where there is room.
spreadOver: [topology.kubernetes.io/zone, kubernetes.io/hostname]

# Whoever reaches gRPC can spend any budget. Each list holds NetworkPolicy peers, such as
#   - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: istio-system}}
# and an empty list admits no one.
networkPolicy:
  enabled: false
  grpcFrom: []
  httpFrom: []
  adminFrom: []
  # Set this if these pods are in Istio's ambient mesh. It opens Istio's tunnel to the peers of all three lists, and each
  # of them then reaches every port: tell them apart with an AuthorizationPolicy.
  ambient: false

# These two need the Prometheus Operator. The labels are those that your Prometheus selects by.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
alerts:
  enabled: false
  labels: {}

# A ConfigMap with the Grafana dashboard, labelled for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

# For calls by the authorization API that do not say, as Istio's do not; see docs/authorization.md.
authz:
  # By default, the only domain that has limits.
  domain: ""
  # How many HTTP proxies in front of Envoy append to X-Forwarded-For.
  trustedHops: 0

# What makes Istio's proxies ask this service. For a limits: list, envoy-rls generate --for helm writes these values.
istio:
  enabled: false
  # Which proxies; see docs/kubernetes.md. In Istio's root namespace the filter reaches those of every namespace.
  namespace: istio-system
  # GATEWAY, SIDECAR_OUTBOUND, or SIDECAR_INBOUND, which is also for waypoints.
  context: GATEWAY
  # With neither of these it selects every gateway. Sidecars need labels, and waypoints need targetRefs.
  workloadLabels: {} # such as {istio: ingressgateway}
  targetRefs: [] # such as [{group: gateway.networking.k8s.io, kind: Gateway, name: waypoint}]
  # HTTP filters to put before the router, in order. The chart points the rate limit filters among them at this release.
  httpFilters: []
  # In place of any EnvoyFilter: a CUSTOM AuthorizationPolicy with this provider, which must be in Istio's meshConfig first.
  authzProvider: ""
  # The rest is for a descriptor tree, and needs its domain.
  domain: ""
  timeout: 0.1s
  # Whether to refuse requests while the service itself is unreachable.
  failureModeDeny: false
  # Envoy's rate_limits, added to every virtual host. Leave it empty to add your own with another EnvoyFilter.
  # If an item has hits_addend, as costs and reservations do, the list goes into typed_per_filter_config.
  #   - actions:
  #       - request_headers: {header_name: x-user-id, descriptor_key: user}
  rateLimits: []
  # The entries of a bucket, to add Envoy's quota filter, which makes no call for a request; see docs/quota-service.md.
  # If one of the headers is missing or not printable ASCII, all entries from headers have the value "unknown".
  # With this and no rateLimits, the rate limit filter is left out.
  #   tenant: {header: x-tenant-id}
  #   service: {value: orders}
  quotaBucket: {}

# In place of the release's name, in the names of all objects.
fullnameOverride: ""
clusterDomain: cluster.local
