file(GLOB sources CONFIGURE_DEPENDS *.c v1/*.c)
whelk_library(whelk_frontend SOURCES ${sources}
  LINKS whelk_bridge whelk_config whelk_console whelk_net whelk_proto_grpc whelk_shm whelk_trace m)
