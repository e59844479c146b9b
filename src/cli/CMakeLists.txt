whelk_library(whelk_cli LINKS whelk_client whelk_frontend whelk_image whelk_perf whelk_tune)

add_executable(whelk main.c)
target_link_libraries(whelk PRIVATE whelk_cli tritonserver)
set_target_properties(whelk PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
  INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS whelk RUNTIME DESTINATION bin)

# The program's other names. Each is a command with is_program in main.c.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
foreach(name tritonserver trtserver image_client ensemble_image_client perf_client)
  file(CREATE_LINK whelk ${PROJECT_BINARY_DIR}/bin/${name} SYMBOLIC)
  install(FILES ${PROJECT_BINARY_DIR}/bin/${name} DESTINATION bin)
endforeach()
