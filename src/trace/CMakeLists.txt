whelk_library(whelk_trace LINKS whelk_gpu whelk_bridge whelk_net deps::jansson)
