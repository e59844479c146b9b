whelk_library(whelk_cli
  SOURCES flag.c library.c process.c serve.c settings.c settings_table.c stop_signal.c
  LINKS whelk_frontend whelk_net)

# image_client.
target_sources(whelk_cli PRIVATE image_client.c image_client_files.c image_client_model.c
  image_client_options.c image_client_print.c)
target_link_libraries(whelk_cli PUBLIC whelk_client whelk_image)

add_executable(whelk main.c)
target_link_libraries(whelk PRIVATE whelk_cli tritonserver)
set_target_properties(whelk PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
  INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS whelk RUNTIME DESTINATION bin)

# The program's other names. Each is a command with is_program in main.c.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
foreach(name tritonserver image_client)
  file(CREATE_LINK whelk ${PROJECT_BINARY_DIR}/bin/${name} SYMBOLIC)
  install(FILES ${PROJECT_BINARY_DIR}/bin/${name} DESTINATION bin)
endforeach()
