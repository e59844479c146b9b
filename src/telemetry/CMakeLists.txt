whelk_library(whelk_telemetry
  SOURCES host.c log.c prometheus.c summary.c
  LINKS whelk_base m)
