whelk_backend(onnxruntime LINKS whelk_kit)
