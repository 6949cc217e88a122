{{- if (.Values.serviceAccount).create }}
apiVersion: v1
kind: ServiceAccount
{{ include "envoy-rls.metadata" (dict "root" . "name" (include "envoy-rls.serviceAccount" .)) }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
