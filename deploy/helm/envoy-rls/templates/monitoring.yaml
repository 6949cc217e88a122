{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "envoy-rls.metadata" (dict "root" . "labels" .Values.serviceMonitor.labels) }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "envoy-rls.selector" . | nindent 6 }}
  endpoints:
    - {port: http, path: /metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "envoy-rls.metadata" (dict "root" . "labels" .Values.alerts.labels) }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "envoy-rls.metadata" (dict "root" . "suffix" "-dashboard" "labels" .Values.dashboard.labels) }}
data:
  envoy-rls.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
