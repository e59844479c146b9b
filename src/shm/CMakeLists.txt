whelk_library(whelk_shm LINKS whelk_base)
