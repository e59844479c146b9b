whelk_library(whelk_trace LINKS whelk_bridge whelk_net deps::jansson)
