{{- /* What values.schema.json could only refuse in words that do not help. Reports all problems at once. */ -}}
{{- $problems := list }}
{{- with .Values }}
  {{- if not (and .image.repository .image.tag) }}
    {{- $problems = append $problems "set image.repository and image.tag: a chart from a clone has no image, so build and push your own" }}
  {{- end }}
  {{- if eq (empty .rules) (empty .existingRulesConfigMap) }}
    {{- $problems = append $problems "set either rules or existingRulesConfigMap" }}
  {{- end }}
  {{- if eq (empty .redis.url) (empty .redis.urlSecret.name) }}
    {{- $problems = append $problems "set either redis.url or redis.urlSecret.name" }}
  {{- end }}
  {{- /* Helm keeps two compressed copies of them in the release's Secret, and Kubernetes holds 1 MiB there. */}}
  {{- $bytes := 0 }}
  {{- range .rules }}{{ $bytes = add $bytes (len (include "envoy-rls.ruleFile" .)) }}{{ end }}
  {{- range .tables }}{{ if kindIs "string" . }}{{ $bytes = add $bytes (len .) }}{{ end }}{{ end }}
  {{- if gt $bytes (mul 750 1024) }}
    {{- $problems = append $problems (printf "rules and inline tables have %d KiB, and a Helm release holds 750 KiB of them: put a table in Redis with `envoy-rls table sync`, or in a ConfigMap of yours with tables.NAME.configMap, or the rules in existingRulesConfigMap" (div (add $bytes 1023) 1024)) }}
  {{- end }}
  {{- if and (.serviceAccount).annotations (not .serviceAccount.create) }}
    {{- $problems = append $problems "set serviceAccount.create, or serviceAccount.annotations go nowhere" }}
  {{- end }}
  {{- if and .autoscaling.enabled (gt (int .autoscaling.minReplicas) (int .autoscaling.maxReplicas)) }}
    {{- $problems = append $problems "autoscaling.minReplicas is above autoscaling.maxReplicas" }}
  {{- end }}
  {{- if and .networkPolicy.enabled (not .networkPolicy.grpcFrom) }}
    {{- $problems = append $problems "set networkPolicy.grpcFrom, or no Envoy can reach the service" }}
  {{- end }}
  {{- if and .networkPolicy.enabled .serviceMonitor.enabled (not .networkPolicy.httpFrom) }}
    {{- $problems = append $problems "set networkPolicy.httpFrom, or Prometheus cannot reach the metrics" }}
  {{- end }}
  {{- if and .istio.enabled (not .istio.domain) (or .istio.rateLimits .istio.quotaBucket (not (or .istio.httpFilters .istio.authzProvider))) }}
    {{- $problems = append $problems "set istio.domain to the domain of your rules, or add the values from envoy-rls generate --for helm" }}
  {{- end }}
  {{- if and .istio.authzProvider (or .istio.httpFilters .istio.rateLimits .istio.quotaBucket) }}
    {{- $problems = append $problems "istio.authzProvider makes no EnvoyFilter, so leave out istio.httpFilters, rateLimits and quotaBucket" }}
  {{- end }}
  {{- if and .istio.enabled .istio.authzProvider (not .istio.workloadLabels) (not .istio.targetRefs) }}
    {{- $problems = append $problems "set istio.workloadLabels or istio.targetRefs: without them, an AuthorizationPolicy is for sidecars too" }}
  {{- end }}
  {{- if and .istio.enabled (ne .istio.context "GATEWAY") (not .istio.workloadLabels) (not .istio.targetRefs) }}
    {{- $problems = append $problems "set istio.workloadLabels to the labels of the sidecars to limit, or istio.targetRefs to a waypoint" }}
  {{- end }}
  {{- if and .istio.workloadLabels .istio.targetRefs }}
    {{- $problems = append $problems "set either istio.workloadLabels or istio.targetRefs: Istio refuses both" }}
  {{- end }}
{{- end }}
{{- if $problems }}
  {{- fail (printf "\n- %s" (join "\n- " $problems)) }}
{{- end }}
