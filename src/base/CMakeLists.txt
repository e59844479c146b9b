whelk_library(whelk_base LINKS Threads::Threads)
