file(GLOB files CONFIGURE_DEPENDS page/*.html page/*.css page/*.js page/*.svg)
set(table ${CMAKE_CURRENT_BINARY_DIR}/files.c)
add_custom_command(OUTPUT ${table} DEPENDS embed.cmake ${files}
  COMMAND ${CMAKE_COMMAND} -DOUT=${table} "-DFILES=${files}" -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  COMMENT "Embedding the console" VERBATIM)
whelk_library(whelk_console SOURCES console.c ${table} LINKS whelk_net)
