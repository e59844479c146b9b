# tests/e2e/test_python_archives.py has archives that other programs wrote.
whelk_unit_test(python/tar LINKS whelk_python_host)
