whelk_library(whelk_kit LINKS whelk_config ${CMAKE_DL_LIBS})
target_include_directories(whelk_kit PUBLIC ${PROJECT_SOURCE_DIR}/backends)

# Objects, since nothing in a backend refers to the entry points. Link it directly.
add_library(whelk_entry OBJECT entry/entry.c)
target_link_libraries(whelk_entry PUBLIC whelk_kit)
