add_library(triton_probe MODULE probe_backend.c)
target_include_directories(triton_probe PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(triton_probe PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-backends/probe)

# These hold the library's code themselves, so that they see its allocations.
whelk_library(whelk_embed SOURCES embed.c probe.c LINKS whelk_api whelk_test_support)
target_compile_definitions(whelk_embed PRIVATE BACKENDS="${PROJECT_BINARY_DIR}/test-backends")
add_dependencies(whelk_embed triton_probe)
foreach(name backend cache control lifetime memory metric ownership regroup stress trace turn)
  whelk_unit_test(api/${name} LINKS whelk_embed whelk_api)
  set_target_properties(api_${name}_test PROPERTIES ENABLE_EXPORTS ON)
endforeach()

add_test(NAME api_exports COMMAND ${CMAKE_COMMAND}
  -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:tritonserver> -DINCLUDE=${PROJECT_SOURCE_DIR}/include
  -P ${CMAKE_CURRENT_SOURCE_DIR}/exports.cmake)
