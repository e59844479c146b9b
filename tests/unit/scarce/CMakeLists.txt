# What tests/e2e/harness/scarce.py preloads into a server. It comes before any sanitizer's runtime,
# and so is built without one.
add_library(scarce MODULE allocator.c callers.c ledger.c)
target_include_directories(scarce PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(scarce PRIVATE
  -O2 -fno-sanitize=all -fno-builtin -fno-lto -ftls-model=initial-exec -U_FORTIFY_SOURCE)
target_link_options(scarce PRIVATE -fno-sanitize=all)
set_target_properties(scarce PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-preload)
