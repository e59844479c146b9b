whelk_library(whelk_bridge LINKS whelk_base tritonserver)
