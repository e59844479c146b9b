whelk_library(whelk_ensemble LINKS whelk_sched)
