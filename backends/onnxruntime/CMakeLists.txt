whelk_backend(onnxruntime
  SOURCES backend.c control_flow.c describe.c engine.c runner.c session.c
  LINKS whelk_kit)
