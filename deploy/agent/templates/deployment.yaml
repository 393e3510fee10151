{{- if not .Values.server }}
{{- fail "Set server to the URL of the nodeopt server, such as https://nodeopt.example.com." }}
{{- end }}
{{- if not .Values.existingSecret }}
{{- fail "Set existingSecret to a Secret whose key `token` holds the token from `nodeopt token`." }}
{{- end }}
{{- $prometheus := .Values.prometheus }}
{{- if regexMatch "^[^/]*//[^/]*@" $prometheus.url }}
{{- fail "prometheus.url holds credentials. Put the URL in a Secret, and set prometheus.existingSecret instead." }}
{{- else if and $prometheus.url $prometheus.existingSecret }}
{{- fail "Set prometheus.url or prometheus.existingSecret, not both." }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "nodeopt.labels" . | nindent 4 }}
spec:
  replicas: 1
  # The agent exits if its first push is refused. The old pod stays until that has had its time.
  minReadySeconds: 30
  selector:
    matchLabels:
      {{- include "nodeopt.selector" . | nindent 6 }}
  template:
    metadata:
      {{- include "nodeopt.podMetadata" . | nindent 6 }}
    spec:
      {{- include "nodeopt.pod" . | nindent 6 }}
      serviceAccountName: {{ .Release.Name }}
      # Its last report may take 20 s.
      terminationGracePeriodSeconds: 30
      containers:
        - name: agent
          {{- include "nodeopt.container" . | nindent 10 }}
          args:
            - agent
            - {{ print "--server=" .Values.server | quote }}
            - --token-file=/etc/nodeopt/token
            - --interval={{ int .Values.intervalSeconds }}
            {{- with .Values.clusterName }}
            - {{ print "--name=" . | quote }}
            {{- end }}
            {{- with $prometheus.url }}
            - {{ print "--prometheus-url=" . | quote }}
            {{- end }}
            {{- if .Values.kubeletStats }}
            - --kubelet-stats
            {{- end }}
          env:
            {{- with $prometheus.existingSecret }}
            - name: NODEOPT_PROMETHEUS_URL
              valueFrom:
                secretKeyRef:
                  name: {{ . | quote }}
                  key: url
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          volumeMounts:
            - {name: token, mountPath: /etc/nodeopt, readOnly: true}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: token
          secret:
            secretName: {{ .Values.existingSecret | quote }}
            defaultMode: 288 # 0440
            items:
              - {key: token, path: token}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
