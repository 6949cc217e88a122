apiVersion: apps/v1
kind: Deployment
{{ include "envoy-rls.metadata" (dict "root" .) }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "envoy-rls.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "envoy-rls.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- with include "envoy-rls.serviceAccount" . }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      # The clouds bring a token of their own for IAM.
      automountServiceAccountToken: false
      # Or a Service named grpc would set GRPC_PORT.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 20 }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: envoy-rls
          image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --config=/etc/envoy-rls/rules
            - --grpc-addr=:8081
            - --http-addr=:8080
            - --http-json={{ .Values.httpJSON | default false }}
            - --admin-addr={{ if not (include "envoy-rls.adminOpen" .) }}127.0.0.1{{ end }}:6070
            - --drain={{ int .Values.drainSeconds }}s
            - --replicas={{ ternary .Values.autoscaling.minReplicas .Values.replicas .Values.autoscaling.enabled | max 1 }}
            {{- with (.Values.authz).domain }}
            - {{ printf "--authz-domain=%s" . | quote }}
            {{- end }}
            {{- with (.Values.authz).trustedHops }}
            - --trusted-hops={{ int . }}
            {{- end }}
            {{- range $name, $table := .Values.tables }}
            - --table={{ $name }}=/etc/envoy-rls/tables/{{ $name }}.csv
            {{- if kindIs "map" $table }}
            {{- if $table.list }}
            - --list={{ $name }}
            {{- end }}
            {{- range $column, $heading := $table.columns }}
            - {{ printf "--column=%s:%s=%s" $name $column $heading | quote }}
            {{- end }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- with .Values.redis.url }}
            - name: RLS_REDIS
              value: {{ quote . }}
            {{- end }}
            {{- $secrets := dict "RLS_REDIS" .Values.redis.urlSecret "REDIS_AUTH" .Values.redis.passwordSecret "RLS_ADMIN_TOKEN" .Values.admin.tokenSecret "RLS_ADMIN_READ_TOKEN" (.Values.admin.readTokenSecret | default dict) }}
            {{- range $variable, $secret := $secrets }}
            {{- if $secret.name }}
            - name: {{ $variable }}
              valueFrom:
                secretKeyRef: {{- toYaml $secret | nindent 18 }}
            {{- end }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 8081}
            - {name: http, containerPort: 8080}
            {{- if include "envoy-rls.adminOpen" . }}
            - {name: admin, containerPort: 6070}
            {{- end }}
          # Neither probe depends on Redis: without it the service still answers, by each domain's failure mode.
          readinessProbe:
            httpGet: {path: /healthcheck, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthcheck, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: rules, mountPath: /etc/envoy-rls/rules, readOnly: true}
            {{- if .Values.tables }}
            - {name: tables, mountPath: /etc/envoy-rls/tables, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
        {{- with .Values.extraContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
        - name: rules
          configMap:
            name: {{ .Values.existingRulesConfigMap | default (printf "%s-rules" (include "envoy-rls.name" .)) | quote }}
        {{- with .Values.tables }}
        - name: tables
          projected:
            sources:
              {{- range $name, $table := . }}
              {{- $file := printf "%s.csv" $name }}
              {{- if kindIs "string" $table }}
              {{- $table = dict "configMap" (printf "%s-tables" (include "envoy-rls.name" $)) }}
              {{- end }}
              - {{ ternary "secret" "configMap" (hasKey $table "secret") }}:
                  name: {{ $table.secret | default $table.configMap | quote }}
                  items: [{key: {{ $table.key | default $file | quote }}, path: {{ quote $file }}}]
              {{- end }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.spreadOver }}
      topologySpreadConstraints:
        {{- range . }}
        - topologyKey: {{ quote . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "envoy-rls.selector" $ | nindent 14 }}
        {{- end }}
      {{- end }}
      {{- range $field, $value := pick .Values "initContainers" "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
