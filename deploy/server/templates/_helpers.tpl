{{- define "nodeopt.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "nodeopt.labels" -}}
{{ include "nodeopt.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* What the pods of all three charts have in common. */}}
{{- define "nodeopt.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
{{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ toYaml (dict $key $value) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "nodeopt.podMetadata" -}}
labels:
  {{- toYaml (merge (include "nodeopt.labels" . | fromYaml) .Values.podLabels) | nindent 2 }}
annotations:
  {{- /* Else an emptyDir, or running in kube-system, would hold the node. */}}
  {{- toYaml (merge (dict) .Values.podAnnotations (dict "cluster-autoscaler.kubernetes.io/safe-to-evict" "true")) | nindent 2 }}
{{- end }}

{{- define "nodeopt.container" -}}
{{- $image := .Values.image -}}
{{- if not $image.repository }}
{{- fail "Set image.repository. No image is published: build the Dockerfile and push it to your registry." }}
{{- end -}}
image: "{{ $image.repository }}:{{ $image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ $image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
resources:
  {{- toYaml .Values.resources | nindent 2 }}
{{- end }}
