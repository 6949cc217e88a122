{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "envoy-rls.metadata" (dict "root" .) }}
spec:
  maxUnavailable: {{ toJson .Values.podDisruptionBudget.maxUnavailable }}
  selector:
    matchLabels: {{- include "envoy-rls.selector" . | nindent 6 }}
{{- end }}
