# Loops, connections and the HTTP/1.1 server.
whelk_library(whelk_net
  SOURCES transport.c
  LINKS whelk_base deps::uv deps::zlib)
