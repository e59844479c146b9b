# Give models.s3.url, models.volume or both. docs/operating.md has examples.

image:
  # An image from whelk's Dockerfile, in your registry.
  repository: whelk
  tag: full
  pullPolicy: IfNotPresent
  pullSecrets: []

# Without autoscaling.
replicas: 2

models:
  s3:
    # Such as s3://bucket/models.
    url: ""
    region: ""
    # For a store other than Amazon's, such as http://minio:9000.
    endpoint: ""
    # Web identity: the role that the pods assume, with a token of their service account.
    roleArn: ""
    # Or a Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
    credentialsSecret: ""
  # Any volume that holds a repository, such as
  # {persistentVolumeClaim: {claimName: models, readOnly: true}}; and the folder in it.
  volume: {}
  subPath: ""
  # none, poll, explicit or on-demand.
  control: none
  pollSeconds: 15
  # For explicit and on-demand: the models that load at the start, and stay.
  load: []
  # For on-demand: what the models may take together, such as 3G. Keep it well below
  # resources.limits.memory.
  memoryLimit: ""
  # With false, a pod starts although one of its models fails to load.
  exitOnError: true
  # A pod that has not loaded its models by then is restarted.
  startupSeconds: 600

shutdown:
  # For how long a stopping pod still takes requests, while it is being removed from the Service.
  drainDelaySeconds: 10
  # For how long the requests that it has may then take. The grace period follows from the two.
  exitTimeoutSeconds: 30

tls:
  # A Secret with tls.crt and tls.key. Every port then speaks only TLS.
  secret: ""
  # A Secret with ca.crt, for mutual TLS. The probes then only connect.
  clientCaSecret: ""

apiKeys:
  # A Secret with a file of API keys, and that file's name in it.
  secret: ""
  key: keys

# More flags of the server, and more entries for the container and the pod.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# The server sizes its threads and its budget for requests from the limits.
resources:
  requests: {cpu: 2, memory: 4Gi}
  limits: {cpu: 2, memory: 4Gi}

# The emptyDir at /tmp, which holds the models from S3 and unpacked Python environments.
scratch: {}

service:
  type: ClusterIP
  annotations: {}

serviceAccount:
  create: true
  # By default the release's name, or `default` if none is created.
  name: ""
  annotations: {}

autoscaling:
  # Needs Prometheus, and its adapter with the rule in ../prometheus-adapter.yaml.
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  # The mean wait of a request above which pods are added. A batcher's own delay counts.
  queueMilliseconds: 50
  # A long queue calls for many pods at once, so growth is held to a doubling in a minute.
  behavior:
    scaleUp:
      policies: [{type: Percent, value: 100, periodSeconds: 60}]
    scaleDown:
      stabilizationWindowSeconds: 300
      policies: [{type: Pods, value: 1, periodSeconds: 120}]

serviceMonitor:
  # Needs the Prometheus operator.
  enabled: false
  interval: 15s
  labels: {}
  # With apiKeys: a Secret whose entry `key` is an API key with the role read.
  apiKeySecret: ""
  # With tls: the endpoint's tlsConfig, such as its ca and serverName.
  tlsConfig: {}

podDisruptionBudget:
  enabled: false
  maxUnavailable: 1

podSecurityContext:
  runAsNonRoot: true
  # OpenShift assigns these itself: set the three to null there.
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
