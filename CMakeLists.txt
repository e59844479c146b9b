cmake_minimum_required(VERSION 3.18)
project(whelk VERSION 0.1.0 LANGUAGES C)

include(cmake/options.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

# In the order of their dependencies.
foreach(part
    proto src/base src/config src/telemetry
    src/model src/sched src/sequence src/ensemble src/repository src/check src/api
    src/bridge src/net src/shm src/trace src/frontend src/client src/image src/cli
    backends/kit backends/onnxruntime backends/identity backends/python backends/pytorch
    backends/nvtabular
    backends/hugectr
    agents/checksum bench)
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
  add_subdirectory(tests/e2e/backends)
endif()
