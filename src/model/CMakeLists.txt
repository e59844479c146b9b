whelk_library(whelk_model LINKS whelk_config whelk_gpu whelk_telemetry ${CMAKE_DL_LIBS})
