{{- if .Values.istio.enabled }}
{{- $istio := .Values.istio }}
{{- $host := printf "%s.%s" (include "envoy-rls.name" .) (include "envoy-rls.zone" .) }}
{{- /* Releases from several namespaces may meet in the proxies' one. */}}
{{- $metadata := dict "root" . "namespace" $istio.namespace "name" (printf "%s.%s" (include "envoy-rls.name" .) .Release.Namespace) }}
{{- if $istio.authzProvider }}
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
{{ include "envoy-rls.metadata" $metadata }}
spec:
  {{- with $istio.workloadLabels }}
  selector:
    matchLabels: {{- toYaml . | nindent 6 }}
  {{- end }}
  {{- with $istio.targetRefs }}
  targetRefs: {{- toYaml . | nindent 4 }}
  {{- end }}
  action: CUSTOM
  provider: {name: {{ quote $istio.authzProvider }}}
  rules: [{}]
{{- else }}
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
{{ include "envoy-rls.metadata" $metadata }}
  annotations:
    # A waypoint, and a gateway whose clusters are filtered, get a cluster for the service only if it is named here.
    envoyfilter.istio.io/referenced-services: {{ $host }}
spec:
  {{- with $istio.workloadLabels }}
  workloadSelector:
    labels: {{- toYaml . | nindent 6 }}
  {{- end }}
  {{- with $istio.targetRefs }}
  targetRefs: {{- toYaml . | nindent 4 }}
  {{- end }}
  configPatches:
    {{- range $filter := $istio.httpFilters }}
    {{- if hasSuffix ".ratelimit.v3.RateLimit" (index $filter.typed_config "@type") }}
      {{- $grpc := dict "envoy_grpc" (dict "cluster_name" (printf "outbound|8081||%s" $host) "authority" $host) }}
      {{- $_ := set $filter.typed_config "rate_limit_service" (dict "transport_api_version" "V3" "grpc_service" $grpc) }}
    {{- end }}
    - {{- include "envoy-rls.beforeRouter" $istio.context | nindent 6 }}
      patch:
        operation: INSERT_BEFORE
        value: {{- toYaml $filter | nindent 10 }}
    {{- end }}
    {{- if or $istio.rateLimits (not (or $istio.quotaBucket $istio.httpFilters)) }}
    - {{- include "envoy-rls.beforeRouter" $istio.context | nindent 6 }}
      patch:
        operation: INSERT_BEFORE
        value:
          name: envoy.filters.http.ratelimit
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
            domain: {{ quote $istio.domain }}
            timeout: {{ $istio.timeout }}
            failure_mode_deny: {{ $istio.failureModeDeny }}
            rate_limit_service:
              transport_api_version: V3
              grpc_service:
                envoy_grpc:
                  cluster_name: outbound|8081||{{ $host }}
                  authority: {{ $host }}
    {{- end }}
    {{- with $istio.quotaBucket }}
    - {{- include "envoy-rls.beforeRouter" $istio.context | nindent 6 }}
      patch:
        operation: INSERT_BEFORE
        value:
          name: envoy.filters.http.rate_limit_quota
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.rate_limit_quota.v3.RateLimitQuotaFilterConfig
            domain: {{ quote $istio.domain }}
            rlqs_server:
              envoy_grpc:
                cluster_name: outbound|8081||{{ $host }}
                authority: {{ $host }}
            bucket_matchers: {{- include "envoy-rls.bucketMatchers" . | trim | nindent 14 }}
    {{- end }}
    {{- with $istio.rateLimits }}
    - applyTo: VIRTUAL_HOST
      match:
        context: {{ $istio.context }}
      patch:
        operation: MERGE
        value:
          {{- if include "envoy-rls.hasCosts" . }}
          typed_per_filter_config:
            envoy.filters.http.ratelimit:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
              rate_limits: {{- toYaml . | nindent 16 }}
          {{- else }}
          rate_limits: {{- toYaml . | nindent 12 }}
          {{- end }}
    {{- end }}
{{- end }}
{{- end }}
