{{- $sqlite := not .Values.postgresql.existingSecret }}
{{- $several := gt (int .Values.replicas) 1 }}
{{- if and $sqlite $several }}
{{- fail "SQLite serves one replica. Set replicas to 1, or postgresql.existingSecret to use PostgreSQL." }}
{{- end }}
{{- $pod := include "nodeopt.podMetadata" . | fromYaml }}
{{- /* The server reads its configuration only at start. */}}
{{- $_ := set $pod.annotations "checksum/config" (include "nodeopt.config" . | sha256sum) }}
{{- $metricsSecret := include "nodeopt.metricsSecret" . }}
{{- if and $metricsSecret (not .Values.metrics.existingSecret) }}
{{- /* In this file, so that the pod restarts whenever the token is a new one. */}}
{{- $installed := lookup "v1" "Secret" .Release.Namespace $metricsSecret }}
{{- $token := dig "data" "token" (randAlphaNum 48 | b64enc) $installed }}
{{- $_ := set $pod.annotations "checksum/metrics-token" (sha256sum $token) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $metricsSecret }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "nodeopt.labels" . | nindent 4 }}
data:
  token: {{ $token | quote }}
---
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "nodeopt.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if $sqlite }}
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
    {{- end }}
  selector:
    matchLabels:
      {{- include "nodeopt.selector" . | nindent 6 }}
  template:
    metadata:
      {{- toYaml $pod | nindent 6 }}
    spec:
      {{- include "nodeopt.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      # 5 s to leave the Service, 20 s for pushes to finish, and the rest to stop the jobs.
      terminationGracePeriodSeconds: 45
      {{- if $several }}
      topologySpreadConstraints:
        {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "nodeopt.selector" $ | nindent 14 }}
        {{- end }}
      {{- end }}
      containers:
        - name: server
          {{- include "nodeopt.container" . | nindent 10 }}
          args:
            - serve
            - --config=/etc/nodeopt/server.yml
            - --data-dir=/var/lib/nodeopt
            - --host=0.0.0.0
            - --port=8080
          env:
            {{- with .Values.postgresql.existingSecret }}
            - name: NODEOPT_DATABASE_URL
              valueFrom:
                secretKeyRef:
                  name: {{ . | quote }}
                  key: {{ $.Values.postgresql.key | quote }}
            {{- end }}
            {{- with $metricsSecret }}
            - name: NODEOPT_METRICS_TOKEN
              valueFrom:
                secretKeyRef:
                  name: {{ . | quote }}
                  key: token
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: 8080
          # Migrations run before the port opens.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]
          volumeMounts:
            - {name: config, mountPath: /etc/nodeopt, readOnly: true}
            - {name: scratch, mountPath: /tmp}
            {{- if $sqlite }}
            - {name: data, mountPath: /var/lib/nodeopt}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          projected:
            defaultMode: 288 # 0440
            sources:
              - configMap:
                  name: {{ .Release.Name }}
              {{- include "nodeopt.appSecret" . | nindent 14 }}
        - name: scratch
          emptyDir:
            sizeLimit: {{ .Values.scratchSize }}
        {{- if $sqlite }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default .Release.Name | quote }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
