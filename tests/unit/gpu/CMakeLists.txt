add_library(gpu_double SHARED double_devices.c double_memory.c)
target_include_directories(gpu_double PUBLIC ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_SOURCE_DIR})
set_target_properties(gpu_double PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-gpu)
# Python loads it too, to play a client, and has no sanitizer's runtime.
target_compile_options(gpu_double PRIVATE -fno-sanitize=all)
target_link_options(gpu_double PRIVATE -fno-sanitize=all)
