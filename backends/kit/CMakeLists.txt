whelk_library(whelk_kit
  SOURCES batch.c batch_input.c check.c complete.c gather.c host.c library.c model.c scatter.c
    settings.c signature.c
  LINKS whelk_config ${CMAKE_DL_LIBS})
target_include_directories(whelk_kit PUBLIC ${PROJECT_SOURCE_DIR}/backends)
