{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "envoy-rls.metadata" (dict "root" .) }}
spec:
  podSelector:
    matchLabels: {{- include "envoy-rls.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $port := list "grpc" "http" "admin" }}
    {{- /* A rule with no peers would admit everyone. */}}
    {{- with get $.Values.networkPolicy (print $port "From") }}
    - ports: [{port: {{ $port }}}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- end }}
{{- end }}
