foreach(part index guard)
  whelk_unit_test(hugectr/${part} SOURCES ${PROJECT_SOURCE_DIR}/backends/hugectr/${part}.c)
  target_include_directories(hugectr_${part}_test PRIVATE ${PROJECT_SOURCE_DIR}/backends)
endforeach()
