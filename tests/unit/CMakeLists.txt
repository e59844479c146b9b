whelk_library(whelk_test_support SOURCES support.c LINKS whelk_base deps::cmocka)
target_include_directories(whelk_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
# cmocka 2 deprecates names whose replacements cmocka 1 lacks, and the tests must build with both.
# The first spelling is that of cmocka 2.0.1.
target_compile_definitions(whelk_test_support PUBLIC
  CMOCKA_DISABLE_DEPRECTATION_WARNINGS CMOCKA_DISABLE_DEPRECATION_WARNINGS)
foreach(allocator malloc calloc realloc aligned_alloc strdup)
  target_link_options(whelk_test_support INTERFACE LINKER:--wrap=${allocator})
endforeach()
# Also for a test that calls nothing in support.c.
target_link_options(whelk_test_support INTERFACE LINKER:--undefined=__wrap_malloc)

# The folders mirror the source tree.
file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(part ${parts})
  get_filename_component(folder ${part} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
