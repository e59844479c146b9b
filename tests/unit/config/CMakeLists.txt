foreach(name completion json memory rules text)
  whelk_unit_test(config/${name} SOURCES helpers.c LINKS whelk_config)
endforeach()

# For tests/e2e/test_config_formats.py.
add_executable(config_convert convert.c)
target_link_libraries(config_convert PRIVATE whelk_config)
