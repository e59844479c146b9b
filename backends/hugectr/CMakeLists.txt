# All but the entry points is also linked by its fuzzer.
whelk_sources(sources)
list(FILTER sources EXCLUDE REGEX "/backend\\.c$")
whelk_library(whelk_hugectr SOURCES ${sources} LINKS whelk_ort m)
whelk_backend(hugectr SOURCES backend.c LINKS whelk_entry whelk_hugectr)
# -O2 leaves loops of unknown length scalar.
set_source_files_properties(lookup.c PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
