whelk_library(whelk_trace LINKS whelk_net tritonserver deps::jansson)
