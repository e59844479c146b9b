whelk_library(whelk_repository
  SOURCES catalog.c describe.c loader.c metrics.c plan.c scan.c server.c statistics.c
  LINKS whelk_sched)
