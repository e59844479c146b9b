# tests/e2e/test_python_archives.py has archives that other programs wrote.
whelk_unit_test(python/tar LINKS whelk_python_host)
whelk_unit_test(python/record LINKS whelk_python_host)
target_compile_definitions(python_record_test PRIVATE
  PROTOCOL="${PROJECT_SOURCE_DIR}/python/whelk_worker/protocol.py")
