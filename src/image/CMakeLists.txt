whelk_library(whelk_image LINKS whelk_base deps::jpeg deps::png deps::zlib m)

# At -O2, GCC leaves loops of unknown length scalar.
set_source_files_properties(antialias.c image.c linear.c png_plain.c
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
