whelk_library(whelk_image LINKS whelk_base deps::jpeg deps::png m)

# At -O2, GCC leaves loops of unknown length scalar.
set_source_files_properties(resize.c PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
