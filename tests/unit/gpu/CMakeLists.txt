add_library(gpu_double SHARED double_devices.c double_memory.c)
target_include_directories(gpu_double PUBLIC ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_SOURCE_DIR})
set_target_properties(gpu_double PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-gpu)
# Python loads it too, to play a client, and has no sanitizer's runtime.
target_compile_options(gpu_double PRIVATE -fno-sanitize=all)
target_link_options(gpu_double PRIVATE -fno-sanitize=all)

if(WHELK_ONNXRUNTIME_INCLUDE_DIR)
  add_library(engine_double MODULE engine_double.c)
  target_include_directories(engine_double SYSTEM PRIVATE ${WHELK_ONNXRUNTIME_INCLUDE_DIR})
  target_link_libraries(engine_double PRIVATE gpu_double ${CMAKE_DL_LIBS})
  set_target_properties(engine_double PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-gpu INSTALL_RPATH $ORIGIN)
endif()

add_executable(embedder embedder.c)
target_link_libraries(embedder PRIVATE tritonserver whelk_gpu deps::jansson)
set_target_properties(embedder PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-gpu)

whelk_unit_test(gpu/blocks LINKS whelk_model gpu_double)
whelk_unit_test(gpu/devices LINKS whelk_embed whelk_api gpu_double)
foreach(test gpu_blocks_test gpu_devices_test)
  target_compile_definitions(${test} PRIVATE GPU_DOUBLE="$<TARGET_FILE:gpu_double>")
  set_property(TARGET ${test} APPEND PROPERTY INSTALL_RPATH $<TARGET_FILE_DIR:gpu_double>)
endforeach()
set_target_properties(gpu_devices_test PROPERTIES ENABLE_EXPORTS ON)
