function(plug_in name folder source)
  add_library(${name} MODULE ${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
endfunction()
plug_in(triton_probe test-backends/probe probe_backend.c)
plug_in(tritonrepoagent_probe test-agents/probe probe_backend.c)
plug_in(tritoncache_shelf test-caches/shelf shelf_cache.c)

# These hold the library's code themselves, so that they see its allocations.
whelk_library(whelk_embed SOURCES embed.c probe.c LINKS whelk_api whelk_test_support)
target_compile_definitions(whelk_embed PUBLIC BUILD="${PROJECT_BINARY_DIR}")
add_dependencies(whelk_embed triton_probe tritonrepoagent_probe tritoncache_shelf)
foreach(name backend cache cache_plugin control express lifetime loading memory metric options
    ownership regroup request simple stress trace turn values)
  whelk_unit_test(api/${name} LINKS whelk_embed whelk_api)
  set_target_properties(api_${name}_test PROPERTIES ENABLE_EXPORTS ON)
endforeach()

add_test(NAME api_exports COMMAND ${CMAKE_COMMAND}
  -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:tritonserver> -DROOT=${PROJECT_SOURCE_DIR}
  -P ${CMAKE_CURRENT_SOURCE_DIR}/exports.cmake)

# For tests/e2e/test_library.py, and so on the library itself.
add_executable(api_host host.c)
target_link_libraries(api_host PRIVATE tritonserver Threads::Threads)
