{{/* Short enough for the suffix of the headless Service. */}}
{{- define "whelk.name" -}}
{{- $name := contains "whelk" .Release.Name | ternary .Release.Name (printf "%s-whelk" .Release.Name) -}}
{{- $name | trunc 58 | trimSuffix "-" -}}
{{- end -}}

{{- define "whelk.selector" -}}
app.kubernetes.io/name: whelk
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "whelk.labels" -}}
{{ include "whelk.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{- define "whelk.serviceAccount" -}}
{{- $account := .Values.serviceAccount -}}
{{- $account.name | default ($account.create | ternary (include "whelk.name" .) "default") -}}
{{- end -}}

{{/* Takes the values and a path. The kubelet has no certificate to show under mutual TLS. */}}
{{- define "whelk.probe" -}}
{{- $tls := (first .).tls -}}
{{- if $tls.clientCaSecret -}}
tcpSocket: {port: http}
{{- else -}}
httpGet: {path: {{ last . }}, port: http, scheme: {{ empty $tls.secret | ternary "HTTP" "HTTPS" }}}
{{- end -}}
{{- end -}}

{{/* What the schema cannot say with a clear message: values that depend on each other. */}}
{{- define "whelk.check" -}}
{{- $models := .Values.models -}}
{{- $monitor := .Values.serviceMonitor -}}
{{- if not (or $models.s3.url $models.volume) -}}
{{- fail "say where the models are, with models.s3.url or models.volume" -}}
{{- end -}}
{{- if and $models.s3.roleArn $models.s3.credentialsSecret -}}
{{- fail "give models.s3.roleArn or models.s3.credentialsSecret, not both" -}}
{{- end -}}
{{- if and $models.memoryLimit (ne $models.control "on-demand") -}}
{{- fail "models.memoryLimit needs models.control=on-demand" -}}
{{- end -}}
{{- if and $models.load (has $models.control (list "none" "poll")) -}}
{{- fail "models.load needs models.control=explicit or on-demand" -}}
{{- end -}}
{{- if and .Values.tls.clientCaSecret (not .Values.tls.secret) -}}
{{- fail "tls.clientCaSecret needs tls.secret" -}}
{{- end -}}
{{- if and $monitor.enabled .Values.apiKeys.secret (not $monitor.apiKeySecret) -}}
{{- fail "with apiKeys.secret, Prometheus needs a key: give serviceMonitor.apiKeySecret" -}}
{{- end -}}
{{- if and $monitor.enabled .Values.tls.secret (not $monitor.tlsConfig) -}}
{{- fail "with tls.secret, Prometheus needs serviceMonitor.tlsConfig" -}}
{{- end -}}
{{- end -}}
