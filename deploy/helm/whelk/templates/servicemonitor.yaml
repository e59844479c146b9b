{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "whelk.name" . }}
  labels:
    {{- include "whelk.labels" . | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "whelk.selector" . | nindent 6 }}
      app.kubernetes.io/component: pods
  jobLabel: app.kubernetes.io/instance
  endpoints:
    - port: metrics
      scheme: {{ empty .Values.tls.secret | ternary "http" "https" }}
      interval: {{ .Values.serviceMonitor.interval }}
      {{- with .Values.serviceMonitor.apiKeySecret }}
      authorization:
        credentials: {name: {{ quote . }}, key: key}
      {{- end }}
      {{- with .Values.serviceMonitor.tlsConfig }}
      tlsConfig: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
