foreach(name context options spans)
  whelk_unit_test(trace/${name} LINKS whelk_trace)
endforeach()

# This one holds the library's code itself, as the tests of the API do.
whelk_unit_test(trace/sample LINKS whelk_embed whelk_api whelk_trace)
set_target_properties(trace_sample_test PROPERTIES ENABLE_EXPORTS ON)
