# lib/tls/ holds all that knows OpenSSL. It is opened only when TLS is asked for, and is on no other
# program's library path.
whelk_sources(sources)
add_library(whelk_tls MODULE ${sources})
target_link_libraries(whelk_tls PRIVATE whelk_base deps::ssl deps::crypto)
set_target_properties(whelk_tls PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/tls
  INSTALL_RPATH $ORIGIN)
install(TARGETS whelk_tls LIBRARY DESTINATION lib/tls)
