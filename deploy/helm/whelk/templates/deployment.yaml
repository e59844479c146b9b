{{- include "whelk.check" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "whelk.name" . }}
  labels: {{- include "whelk.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  progressDeadlineSeconds: {{ add .Values.models.startupSeconds 600 }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {{- include "whelk.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "whelk.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "whelk.serviceAccount" . | quote }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The server ends at most five seconds after its two periods; five more are to spare.
      {{- with .Values.shutdown }}
      terminationGracePeriodSeconds: {{ add .drainDelaySeconds .exitTimeoutSeconds 10 }}
      {{- end }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: whelk
          image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: {{- include "whelk.args" . | nindent 12 }}
          env: {{- include "whelk.env" . | nindent 12 }}
          {{- with .Values.models.s3.credentialsSecret }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
          # The ports open once the models have loaded.
          startupProbe:
            {{- include "whelk.probe" (list .Values "/v2/health/live") | nindent 12 }}
            periodSeconds: 2
            failureThreshold: {{ div (add1 .Values.models.startupSeconds) 2 }}
          readinessProbe:
            {{- include "whelk.probe" (list .Values "/v2/health/ready") | nindent 12 }}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 3
          livenessProbe:
            {{- include "whelk.probe" (list .Values "/v2/health/live") | nindent 12 }}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # The server's last line names the cause of a failed start.
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts: {{- include "whelk.mounts" . | nindent 12 }}
      volumes: {{- include "whelk.volumes" . | nindent 8 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key := list "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
