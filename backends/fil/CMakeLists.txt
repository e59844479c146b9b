whelk_backend(fil LINKS whelk_entry m)

# The one program that opens Treelite. The backend runs it once for each load.
file(GLOB reader_sources CONFIGURE_DEPENDS reader/*.c)
add_executable(forest_reader ${reader_sources})
target_link_libraries(forest_reader PRIVATE whelk_kit m)
# Treelite throws exceptions, and ASan can pass one on only to a runtime that was there at the start.
if(WHELK_SANITIZE MATCHES address)
  target_link_libraries(forest_reader PRIVATE
    -Wl,--push-state,--no-as-needed,-l:libstdc++.so.6,--pop-state)
endif()
set_target_properties(forest_reader PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/backends/fil
  INSTALL_RPATH $ORIGIN/../../lib)
install(TARGETS forest_reader RUNTIME DESTINATION backends/fil)
add_dependencies(triton_fil forest_reader)
