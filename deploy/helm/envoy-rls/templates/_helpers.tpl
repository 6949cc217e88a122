{{/* Short enough for the longest suffix, "-headless", to fit in 63 characters. */}}
{{- define "envoy-rls.name" -}}
{{- $name := ternary .Release.Name (printf "%s-envoy-rls" .Release.Name) (contains "envoy-rls" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 54 | trimSuffix "-" -}}
{{- end -}}

{{- define "envoy-rls.selector" -}}
app.kubernetes.io/name: envoy-rls
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* An object's metadata. Takes a dict: root, and optionally suffix, name, namespace and labels. */}}
{{- define "envoy-rls.metadata" -}}
metadata:
  name: {{ print (.name | default (include "envoy-rls.name" .root)) (.suffix | default "") | quote }}
  namespace: {{ .namespace | default .root.Release.Namespace | quote }}
  labels:
    {{- $own := include "envoy-rls.selector" .root | fromYaml }}
    {{- $_ := set $own "app.kubernetes.io/managed-by" .root.Release.Service }}
    {{- $_ := set $own "helm.sh/chart" (printf "%s-%s" .root.Chart.Name .root.Chart.Version | replace "+" "_") }}
    {{- merge $own (.labels | default dict) | toYaml | nindent 4 }}
{{- end -}}

{{/* What follows a Service's name in its host name. */}}
{{- define "envoy-rls.zone" -}}
{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end -}}

{{/* Not empty if the admin port has a token, and so is open to the cluster. An upgrade with --reuse-values lacks newer keys. */}}
{{- define "envoy-rls.adminOpen" -}}
{{ or .Values.admin.tokenSecret.name (.Values.admin.readTokenSecret).name "" }}
{{- end }}

{{/* The pods' ServiceAccount, or nothing for the namespace's default. */}}
{{- define "envoy-rls.serviceAccount" -}}
{{- with .Values.serviceAccount }}{{ .name | default (ternary "" (include "envoy-rls.name" $) (not .create)) }}{{ end }}
{{- end }}

{{/* The text of a rule file. */}}
{{- define "envoy-rls.ruleFile" -}}
{{ ternary . (toYaml .) (kindIs "string" .) }}
{{- end }}
