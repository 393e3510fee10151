{{/* server.yml. A file is kept as it is, so that the server's messages name its lines. */}}
{{- define "nodeopt.config" -}}
{{- if kindIs "map" .Values.config }}{{ toYaml .Values.config }}{{ else }}{{ .Values.config | default "" }}{{ end }}
{{- end }}

{{/* The App's Secret, with each key at the path that server.yml has for it. */}}
{{- define "nodeopt.appSecret" -}}
{{- with (include "nodeopt.config" . | fromYaml).github }}
{{- $github := . }}
{{- if not $.Values.github.existingSecret }}
{{- fail "config has github, so set github.existingSecret to a Secret with the keys app.pem and webhook-secret." }}
{{- end -}}
- secret:
    name: {{ $.Values.github.existingSecret | quote }}
    items:
      {{- range $setting, $key := dict "private_key_file" "app.pem" "webhook_secret_file" "webhook-secret" }}
      {{- $path := get $github $setting | default "" | toString | clean }}
      {{- if or (isAbs $path) (eq $path ".") (hasPrefix ".." $path) }}
      {{- fail (printf "In config, set github.%s to a path below the folder of server.yml, such as %s. The Secret is mounted there." $setting $key) }}
      {{- end }}
      - key: {{ $key }}
        path: {{ quote $path }}
      {{- end }}
{{- end }}
{{- end }}

{{/* The Secret with the metrics token: the user's, or ours if a ServiceMonitor needs one. */}}
{{- define "nodeopt.metricsSecret" -}}
{{- if .Values.metrics.existingSecret }}{{ .Values.metrics.existingSecret }}
{{- else if .Values.metrics.serviceMonitor.enabled }}{{ .Release.Name }}-metrics-token
{{- end }}
{{- end }}
