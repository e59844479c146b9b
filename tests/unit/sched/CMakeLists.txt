foreach(name order queue)
  whelk_unit_test(sched/${name} SOURCES ../model/bare.c LINKS whelk_sched)
endforeach()
whelk_unit_test(sched/turn LINKS whelk_sched)
