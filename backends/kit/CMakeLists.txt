whelk_library(whelk_kit LINKS whelk_config ${CMAKE_DL_LIBS})
target_include_directories(whelk_kit PUBLIC ${PROJECT_SOURCE_DIR}/backends)
