whelk_library(whelk_sequence LINKS whelk_sched)
