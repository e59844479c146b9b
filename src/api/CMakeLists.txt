whelk_sources(sources)
add_library(whelk_api OBJECT ${sources})
target_link_libraries(whelk_api PUBLIC whelk_check whelk_repository)

add_library(tritonserver SHARED)
target_include_directories(tritonserver INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(tritonserver PRIVATE whelk_api)

# Threads keep pooled memory until they end, which needs this library's code: it is never unloaded.
target_link_options(tritonserver PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
set_target_properties(tritonserver PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  INSTALL_RPATH $ORIGIN)
install(TARGETS tritonserver LIBRARY DESTINATION lib)

include(${PROJECT_SOURCE_DIR}/cmake/package.cmake)
