{{- $monitor := .Values.metrics.serviceMonitor }}
{{- if $monitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- toYaml (merge (include "nodeopt.labels" . | fromYaml) $monitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "nodeopt.selector" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ $monitor.interval }}
      authorization:
        credentials:
          name: {{ include "nodeopt.metricsSecret" . | quote }}
          key: token
{{- end }}
