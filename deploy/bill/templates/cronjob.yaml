{{- if not .Values.server }}
{{- fail "Set server to the URL of the nodeopt server, such as https://nodeopt.example.com." }}
{{- end }}
{{- if not .Values.existingSecret }}
{{- fail "Set existingSecret to a Secret whose key `token` holds the token from `nodeopt token`." }}
{{- end }}
{{- if not .Values.sources }}
{{- fail "Set sources to a list such as [s3://BUCKET/PREFIX/EXPORT] or [cost-explorer]." }}
{{- end }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "nodeopt.labels" . | nindent 4 }}
spec:
  schedule: {{ .Values.schedule | quote }}
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # Few, since AWS charges for each request to Cost Explorer.
      backoffLimit: 2
      activeDeadlineSeconds: {{ int .Values.timeoutSeconds }}
      template:
        metadata:
          {{- include "nodeopt.podMetadata" . | nindent 10 }}
        spec:
          {{- include "nodeopt.pod" . | nindent 10 }}
          serviceAccountName: {{ .Release.Name }}
          restartPolicy: Never
          containers:
            - name: bill
              {{- include "nodeopt.container" . | nindent 14 }}
              args:
                - bill
                - push
                - {{ print "--server=" .Values.server | quote }}
                - --token-file=/etc/nodeopt/token
                - --months={{ int .Values.months }}
                {{- with .Values.prices }}
                - {{ print "--prices=" . | quote }}
                {{- end }}
                {{- range .Values.sources }}
                - {{ quote . }}
                {{- end }}
              env:
                # Without a role of its own it should fail, not borrow the node's.
                - name: AWS_EC2_METADATA_DISABLED
                  value: "true"
                {{- with .Values.extraEnv }}
                {{- toYaml . | nindent 16 }}
                {{- end }}
              volumeMounts:
                - {name: token, mountPath: /etc/nodeopt, readOnly: true}
                - {name: scratch, mountPath: /tmp}
                {{- with .Values.extraVolumeMounts }}
                {{- toYaml . | nindent 16 }}
                {{- end }}
          volumes:
            - name: token
              secret:
                secretName: {{ .Values.existingSecret | quote }}
                defaultMode: 288 # 0440
                items:
                  - {key: token, path: token}
            - name: scratch
              emptyDir:
                sizeLimit: {{ .Values.scratchSize }}
            {{- with .Values.extraVolumes }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
