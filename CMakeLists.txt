cmake_minimum_required(VERSION 3.18)
project(whelk VERSION 0.1.0 LANGUAGES C)

include(cmake/options.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

# Each folder with a CMakeLists.txt is a part.
file(GLOB parts RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS
  src/*/CMakeLists.txt backends/*/CMakeLists.txt agents/*/CMakeLists.txt examples/*/CMakeLists.txt)
list(TRANSFORM parts REPLACE /CMakeLists.txt$ "")
foreach(part proto ${parts} bench)
  add_subdirectory(${part})
endforeach()

# The build folder is laid out as an install.
file(GLOB_RECURSE public_headers RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS include/*.h)
foreach(header ${public_headers})
  configure_file(${header} ${PROJECT_BINARY_DIR}/${header} COPYONLY)
endforeach()
install(DIRECTORY include/ DESTINATION include)

if(WHELK_TESTS)
  enable_testing()
  add_link_options(${WHELK_TEST_LINK_OPTIONS})
  add_subdirectory(tests/unit)
  add_subdirectory(tests/fuzz)
  add_subdirectory(tests/e2e/backends)
endif()
