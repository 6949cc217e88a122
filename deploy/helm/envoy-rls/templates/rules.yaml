{{- with .Values.rules }}
apiVersion: v1
kind: ConfigMap
{{ include "envoy-rls.metadata" (dict "root" $ "suffix" "-rules") }}
data:
  {{- $files := dict }}
  {{- range $name, $rules := . }}
    {{- $_ := set $files (printf "%s.yaml" $name) (include "envoy-rls.ruleFile" $rules) }}
  {{- end }}
  {{- toYaml $files | nindent 2 }}
{{- end }}
