{{/* The server's command line, after the image's entry point. */}}
{{- define "whelk.args" -}}
{{- $models := .Values.models -}}
- tritonserver
{{- with $models.s3.url }}
- {{ printf "--model-repository=%s" . | quote }}
{{- end }}
{{- if $models.volume }}
- --model-repository=/models
{{- end }}
- --model-control-mode={{ $models.control }}
{{- if eq $models.control "poll" }}
- --repository-poll-secs={{ int $models.pollSeconds }}
{{- end }}
{{- range $models.load }}
- {{ printf "--load-model=%s" . | quote }}
{{- end }}
{{- with $models.memoryLimit }}
- --model-memory-limit={{ . }}
{{- end }}
- --exit-on-error={{ $models.exitOnError }}
{{- /* Otherwise a model that is added later, or is broken, would take every pod out at once. */}}
- --strict-readiness={{ and (eq $models.control "none") $models.exitOnError }}
- --allow-model-upload=false
- --drain-delay-secs={{ int .Values.shutdown.drainDelaySeconds }}
- --exit-timeout-secs={{ int .Values.shutdown.exitTimeoutSeconds }}
{{- if .Values.tls.secret }}
- --tls-cert=/etc/whelk/tls/tls.crt
- --tls-key=/etc/whelk/tls/tls.key
{{- end }}
{{- if .Values.tls.clientCaSecret }}
- --tls-client-ca=/etc/whelk/client-ca/ca.crt
{{- end }}
{{- if .Values.apiKeys.secret }}
- {{ printf "--api-keys=/etc/whelk/api-keys/%s" .Values.apiKeys.key | quote }}
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end -}}

{{- define "whelk.env" -}}
{{- $s3 := .Values.models.s3 -}}
# Nothing else can be written to.
- {name: HOME, value: /tmp}
{{- with $s3.region }}
- {name: AWS_REGION, value: {{ quote . }}}
{{- end }}
{{- with $s3.endpoint }}
- {name: AWS_ENDPOINT_URL_S3, value: {{ quote . }}}
{{- end }}
{{- with $s3.roleArn }}
- {name: AWS_ROLE_ARN, value: {{ quote . }}}
- {name: AWS_WEB_IDENTITY_TOKEN_FILE, value: /etc/whelk/web-identity/token}
{{- end }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{/* Each Secret by the name of its folder in /etc/whelk. */}}
{{- define "whelk.secrets" -}}
{{- $tls := .Values.tls -}}
{{- dict "tls" $tls.secret "client-ca" $tls.clientCaSecret "api-keys" .Values.apiKeys.secret | toYaml -}}
{{- end -}}

{{- define "whelk.mounts" -}}
- {name: scratch, mountPath: /tmp}
{{- if .Values.models.volume }}
- {name: models, mountPath: /models, subPath: {{ quote .Values.models.subPath }}, readOnly: true}
{{- end }}
{{- if .Values.models.s3.roleArn }}
- {name: web-identity, mountPath: /etc/whelk/web-identity, readOnly: true}
{{- end }}
{{- range $name, $secret := include "whelk.secrets" . | fromYaml }}
{{- if $secret }}
- {name: {{ $name }}, mountPath: /etc/whelk/{{ $name }}, readOnly: true}
{{- end }}
{{- end }}
{{- with .Values.extraVolumeMounts }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "whelk.volumes" -}}
- {name: scratch, emptyDir: {{ .Values.scratch | default dict | toJson }}}
{{- with .Values.models.volume }}
- name: models
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- if .Values.models.s3.roleArn }}
- name: web-identity
  projected:
    sources:
      - serviceAccountToken: {path: token, audience: sts.amazonaws.com, expirationSeconds: 3600}
{{- end }}
{{- range $name, $secret := include "whelk.secrets" . | fromYaml }}
{{- if $secret }}
- {name: {{ $name }}, secret: {secretName: {{ quote $secret }}, defaultMode: 0440}}
{{- end }}
{{- end }}
{{- with .Values.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end -}}
