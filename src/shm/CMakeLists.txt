whelk_library(whelk_shm LINKS whelk_base whelk_gpu)
