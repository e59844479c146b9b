whelk_library(whelk_sched LINKS whelk_model)
