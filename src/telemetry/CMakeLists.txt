whelk_library(whelk_telemetry LINKS whelk_base m)
