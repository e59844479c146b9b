# Backends for tests only. They stay out of backends/ and out of the install.
add_library(triton_gate MODULE gate.c)
target_include_directories(triton_gate PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(triton_gate PRIVATE deps::jansson Threads::Threads)
set_target_properties(triton_gate PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-backends/gate)
