whelk_library(whelk_tune LINKS whelk_bridge whelk_config whelk_perf deps::jansson m)
