# KServe copies the repository into the pod. This one holds resnet50/1/model.onnx.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: resnet50
spec:
  predictor:
    model:
      runtime: whelk
      modelFormat: {name: onnx}
      protocolVersion: v2
      storageUri: s3://my-bucket/models
