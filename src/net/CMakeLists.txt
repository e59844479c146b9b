whelk_library(whelk_net LINKS whelk_base deps::uv deps::zlib deps::nghttp2)
