foreach(name data report sweep tally)
  whelk_unit_test(perf/${name} LINKS whelk_perf)
endforeach()
whelk_unit_test(perf/load SOURCES ../net/echo_server.c LINKS whelk_perf)
