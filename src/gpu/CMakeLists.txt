whelk_library(whelk_gpu LINKS whelk_base ${CMAKE_DL_LIBS})
