whelk_library(whelk_client LINKS whelk_frontend whelk_net whelk_config whelk_proto_grpc deps::jansson)
