# The kinds of target that the parts declare.

# Every C file of the current folder.
function(whelk_sources result)
  file(GLOB files CONFIGURE_DEPENDS *.c)
  set(${result} ${files} PARENT_SCOPE)
endfunction()

# A static library of its folder's files but a main.c, or of SOURCES. Its headers are included by
# their path under src/.
function(whelk_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINKS")
  if(NOT arg_SOURCES)
    whelk_sources(arg_SOURCES)
    list(FILTER arg_SOURCES EXCLUDE REGEX "/main\\.c$")
  endif()
  add_library(${name} STATIC ${arg_SOURCES})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${name} PUBLIC ${arg_LINKS})
endfunction()

# backends/NAME/libtriton_NAME.so. It names no libtritonserver.so: the server that opens it, whelk
# or Triton, supplies those symbols.
function(whelk_backend name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINKS")
  if(NOT arg_SOURCES)
    whelk_sources(arg_SOURCES)
  endif()
  add_library(triton_${name} MODULE ${arg_SOURCES})
  target_include_directories(triton_${name} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(triton_${name} PRIVATE ${arg_LINKS})
  set_target_properties(triton_${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/backends/${name}
    INSTALL_RPATH $ORIGIN/../../lib)
  install(TARGETS triton_${name} LIBRARY DESTINATION backends/${name})
endfunction()

# Puts files and packages of python/ into backends/NAME/, in the build folder and in an install.
function(whelk_python_files name)
  set(from ${PROJECT_SOURCE_DIR}/python)
  foreach(entry ${ARGN})
    file(GLOB files RELATIVE ${from} CONFIGURE_DEPENDS ${from}/${entry}/*.py)
    if(NOT files)
      set(files ${entry})
    endif()
    foreach(file ${files})
      set(copy ${PROJECT_BINARY_DIR}/backends/${name}/${file})
      add_custom_command(OUTPUT ${copy} DEPENDS ${from}/${file}
        COMMAND ${CMAKE_COMMAND} -E copy ${from}/${file} ${copy} COMMENT "Copying ${file}")
      list(APPEND copies ${copy})
      get_filename_component(folder ${file} DIRECTORY)
      install(FILES ${from}/${file} DESTINATION backends/${name}/${folder})
    endforeach()
  endforeach()
  add_custom_target(${name}_files ALL DEPENDS ${copies})
endfunction()

# whelk_unit_test(base/arena LINKS ...) builds tests/unit/base/arena_test.c as the test base_arena.
function(whelk_unit_test path)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINKS")
  string(REPLACE "/" "_" name ${path})
  add_executable(${name}_test ${PROJECT_SOURCE_DIR}/tests/unit/${path}_test.c ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE ${arg_LINKS} whelk_test_support)
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES TIMEOUT 120 ENVIRONMENT CUDA_VISIBLE_DEVICES=)
  if(CMAKE_CROSSCOMPILING_EMULATOR)
    set_tests_properties(${name} PROPERTIES TIMEOUT 1200)
  endif()
endfunction()
