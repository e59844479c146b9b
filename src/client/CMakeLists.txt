whelk_library(whelk_client
  SOURCES client.c grpc.c http.c
  LINKS whelk_net whelk_config whelk_proto_grpc deps::jansson)
