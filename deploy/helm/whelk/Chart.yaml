apiVersion: v2
name: whelk
description: An inference server for the models and clients of NVIDIA Triton
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.23.0-0"
