# Like a backend, it names no libtritonserver.so, and so loads in Triton too.
whelk_sources(sources)
add_library(tritonrepoagent_checksum MODULE ${sources})
target_include_directories(tritonrepoagent_checksum PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(tritonrepoagent_checksum PRIVATE m)
set_target_properties(tritonrepoagent_checksum PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/repoagents/checksum
  INSTALL_RPATH "")
install(TARGETS tritonrepoagent_checksum LIBRARY DESTINATION repoagents/checksum)
