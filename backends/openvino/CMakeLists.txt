# All but these two also serves the onnxruntime backend, as its CPU accelerator.
whelk_sources(sources)
list(FILTER sources EXCLUDE REGEX "/(backend|survey)\\.c$")
whelk_library(whelk_ov SOURCES ${sources} LINKS whelk_kit)
# The engine is never closed, and logs through a function of ours.
target_link_options(whelk_ov INTERFACE -Wl,-z,nodelete)
whelk_backend(openvino SOURCES backend.c survey.c LINKS whelk_entry whelk_ov whelk_ort)
