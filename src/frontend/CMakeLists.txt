# What the protocols share.
whelk_library(whelk_frontend
  SOURCES forward.c
  LINKS whelk_base deps::zlib)
