foreach(part index guard)
  whelk_unit_test(hugectr/${part} SOURCES ${PROJECT_SOURCE_DIR}/backends/hugectr/${part}.c)
  target_include_directories(hugectr_${part}_test PRIVATE ${PROJECT_SOURCE_DIR}/backends)
endforeach()

set(parts guard.c index.c lookup.c table.c)
list(TRANSFORM parts PREPEND ${PROJECT_SOURCE_DIR}/backends/hugectr/)
whelk_unit_test(hugectr/lookup SOURCES ${parts} LINKS deps::jansson)
target_include_directories(hugectr_lookup_test PRIVATE ${PROJECT_SOURCE_DIR}/backends)
