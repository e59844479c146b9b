# The pkg-config file and the CMake package. Each finds the library from its own place, so the same
# files serve in the build folder and in an install, wherever that is moved.
include(CMakePackageConfigHelpers)

set(pkgconfig_folder ${PROJECT_BINARY_DIR}/lib/pkgconfig)
file(CONFIGURE OUTPUT ${pkgconfig_folder}/whelk.pc @ONLY CONTENT [[
prefix=${pcfiledir}/../..
libdir=${prefix}/lib
includedir=${prefix}/include

Name: whelk
Description: An inference server as a library, with Triton's C API
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -Wl,-rpath,${libdir} -ltritonserver
]])

set(package_folder ${PROJECT_BINARY_DIR}/lib/cmake/whelk)
file(CONFIGURE OUTPUT ${package_folder}/whelk-config.cmake @ONLY CONTENT [[
# find_package(whelk) gives the target whelk::tritonserver, and whelk_PREFIX.
get_filename_component(whelk_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT TARGET whelk::tritonserver)
  add_library(whelk::tritonserver SHARED IMPORTED)
  set_target_properties(whelk::tritonserver PROPERTIES
    IMPORTED_LOCATION "${whelk_PREFIX}/lib/libtritonserver.so"
    IMPORTED_SONAME libtritonserver.so
    INTERFACE_INCLUDE_DIRECTORIES "${whelk_PREFIX}/include")
endif()
]])
# Any later release will do, since functions are only ever added.
write_basic_package_version_file(${package_folder}/whelk-config-version.cmake
  COMPATIBILITY AnyNewerVersion)

install(FILES ${pkgconfig_folder}/whelk.pc DESTINATION lib/pkgconfig)
install(DIRECTORY ${package_folder} DESTINATION lib/cmake)
