# whelk as a KServe runtime of one namespace. For all of them, make it a ClusterServingRuntime.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: whelk
spec:
  annotations:
    prometheus.kserve.io/port: "8002"
    prometheus.kserve.io/path: /metrics
  # Whatever the format, storageUri names a model repository. None has autoSelect, so only a
  # service that says `runtime: whelk` moves to it.
  supportedModelFormats:
    - {name: triton, version: "2"}
    - {name: onnx, version: "1"}
    - {name: tensorflow, version: "1"}
    - {name: tensorflow, version: "2"}
    - {name: pytorch, version: "1"}
  protocolVersions: [v2, grpc-v2]
  containers:
    - name: kserve-container
      image: whelk:full # replace it with the name in your registry
      args:
        - tritonserver
        - --model-repository=/mnt/models
        - --http-port=8080
        - --grpc-port=9000
        - --allow-model-upload=false
        # With five seconds for unloading, these fit a pod's default grace period of 30.
        - --drain-delay-secs=5
        - --exit-timeout-secs=18
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
        periodSeconds: 2
      resources:
        requests: {cpu: "1", memory: 2Gi}
        limits: {cpu: "1", memory: 2Gi}
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: whelk-tmp, mountPath: /tmp}
  volumes:
    - {name: whelk-tmp, emptyDir: {}}
