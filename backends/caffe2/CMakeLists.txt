# The translation takes bytes and gives bytes, and needs neither a server nor the engine.
whelk_sources(sources)
list(FILTER sources EXCLUDE REGEX "/(backend|model)\\.c$")
whelk_library(whelk_netdef SOURCES ${sources} LINKS whelk_ort)
whelk_backend(caffe2 SOURCES backend.c model.c LINKS whelk_entry whelk_netdef)
