# All but these two also serves the backends that translate another format to ONNX.
whelk_sources(sources)
list(FILTER sources EXCLUDE REGEX "/(accelerator|backend)\\.c$")
whelk_library(whelk_ort SOURCES ${sources} LINKS whelk_kit)
# A process has one ONNX Runtime environment, which logs through the backend that opened it first.
target_link_options(whelk_ort INTERFACE -Wl,-z,nodelete)
whelk_backend(onnxruntime SOURCES accelerator.c backend.c LINKS whelk_entry whelk_ort whelk_ov)
