whelk_backend(onnxruntime
  SOURCES backend.c describe.c engine.c runner.c session.c
  LINKS whelk_kit)
