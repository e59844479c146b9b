whelk_backend(hugectr LINKS whelk_entry whelk_ort m)
# -O2 leaves loops of unknown length scalar.
set_source_files_properties(lookup.c PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
