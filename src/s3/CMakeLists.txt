# lib/s3/ holds the plug-in for s3:// repositories. It is opened only when one is named, and then
# opens the system's libcurl.
whelk_library(whelk_s3_parts LINKS whelk_base deps::jansson ${CMAKE_DL_LIBS})
add_library(whelk_s3 MODULE main.c)
target_link_libraries(whelk_s3 PRIVATE whelk_s3_parts)
set_target_properties(whelk_s3 PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/s3
  INSTALL_RPATH $ORIGIN/..)
install(TARGETS whelk_s3 LIBRARY DESTINATION lib/s3)
