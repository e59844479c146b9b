# What the protocols share.
whelk_library(whelk_frontend
  SOURCES call.c call_request.c classify.c forward.c frontend.c operations.c result.c status.c
  LINKS whelk_base whelk_net tritonserver m)

# KServe v2 over HTTP, and its JSON.
target_sources(whelk_frontend PRIVATE
  http.c http_body.c http_coding.c http_infer.c http_route.c
  json_data.c json_request.c json_response.c json_scan.c number.c number_print.c powers.c)

# KServe v2 over gRPC.
target_sources(whelk_frontend PRIVATE
  grpc_contents.c grpc_control.c grpc_frontend.c grpc_infer.c grpc_parameter.c grpc_request.c
  grpc_response.c grpc_stream.c)
target_link_libraries(whelk_frontend PUBLIC whelk_config whelk_net whelk_proto_grpc)
