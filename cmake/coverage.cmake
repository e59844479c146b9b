# `make coverage` has project() include this. It counts the lines of src/, on any thread.
add_compile_options(--coverage -fprofile-update=atomic "-fprofile-filter-files=(^|/)src/")
add_link_options(--coverage LINKER:--wrap=_exit)

# Each program and library has counters of its own, and so gets its own copy.
add_library(whelk_save_counters OBJECT ${PROJECT_SOURCE_DIR}/tests/coverage/save_counters.c)
set_target_properties(whelk_save_counters PROPERTIES POSITION_INDEPENDENT_CODE ON)
link_libraries(whelk_save_counters)

# This test runs no code. It reads the library's symbols, to which gcov adds its own.
file(WRITE ${PROJECT_BINARY_DIR}/CTestCustom.cmake "set(CTEST_CUSTOM_TESTS_IGNORE api_exports)\n")
