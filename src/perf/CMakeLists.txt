whelk_library(whelk_perf LINKS whelk_client m)
