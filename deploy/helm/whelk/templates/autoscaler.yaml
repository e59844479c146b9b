{{- if .Values.autoscaling.enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "whelk.name" . }}
  labels: {{- include "whelk.labels" . | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "whelk.name" . }}}
  {{- with .Values.autoscaling }}
  minReplicas: {{ int .minReplicas }}
  maxReplicas: {{ int .maxReplicas }}
  metrics:
    - type: Pods
      pods:
        metric: {name: whelk_queue_seconds}
        target: {type: AverageValue, averageValue: {{ int .queueMilliseconds }}m}
  behavior: {{- toYaml .behavior | nindent 4 }}
  {{- end }}
{{- end }}
