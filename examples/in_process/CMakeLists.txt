# A project of your own gets the same from find_package or pkg-config: see docs/c_api.md.
add_executable(short short.c)
add_executable(memory_types memory_types.c memory.c)
foreach(example short memory_types)
  target_link_libraries(${example} PRIVATE tritonserver Threads::Threads ${CMAKE_DL_LIBS})
  # So that LD_LIBRARY_PATH can put Triton's library in the place of whelk's.
  target_link_options(${example} PRIVATE LINKER:--enable-new-dtags)
  set_target_properties(${example} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endforeach()
