{{- $text := include "nodeopt.config" . }}
{{- $config := fromYaml $text }}
{{- if or (not $config) $config.Error }}
{{- fail (printf "Set config to the content of server.yml: --set-file config=server.yml %s" ($config.Error | default "")) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "nodeopt.labels" . | nindent 4 }}
data:
  {{- toYaml (dict "server.yml" $text) | nindent 2 }}
