whelk_unit_test(kit/batch SOURCES fake_host.c LINKS whelk_kit)

add_library(kit_fake_engine MODULE fake_engine.c)
whelk_unit_test(kit/library LINKS whelk_kit)
add_dependencies(kit_library_test kit_fake_engine)
target_compile_definitions(kit_library_test PRIVATE FAKE_ENGINE="$<TARGET_FILE:kit_fake_engine>")
