whelk_library(whelk_config LINKS whelk_base whelk_proto deps::jansson m)
