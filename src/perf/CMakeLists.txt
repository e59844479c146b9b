whelk_library(whelk_perf LINKS whelk_client whelk_gpu m)
