{{- $http := empty .Values.tls.secret | ternary "http" "https" }}
{{- $grpc := empty .Values.tls.secret | ternary "kubernetes.io/h2c" "https" -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "whelk.name" . }}
  labels: {{- include "whelk.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "whelk.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8000, targetPort: http, appProtocol: {{ $http }}}
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: {{ $grpc }}}
---
# Every pod's address: for Prometheus, and for gRPC clients that balance by themselves.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "whelk.name" . }}-pods
  labels:
    {{- include "whelk.labels" . | nindent 4 }}
    app.kubernetes.io/component: pods
spec:
  clusterIP: None
  selector: {{- include "whelk.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: {{ $grpc }}}
    - {name: metrics, port: 8002, targetPort: metrics, appProtocol: {{ $http }}}
