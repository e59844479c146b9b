# For tests/e2e/test_config_formats.py.
add_executable(config_convert convert.c)
target_link_libraries(config_convert PRIVATE whelk_config)
