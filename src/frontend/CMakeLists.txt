whelk_library(whelk_frontend
  LINKS whelk_bridge whelk_config whelk_net whelk_proto_grpc whelk_shm whelk_trace m)
