# Loops, connections and the HTTP/1.1 server.
whelk_library(whelk_net
  SOURCES address.c body.c compress.c conn.c http1.c http1_parser.c http1_reply.c listener.c
    loop.c outbox.c transport.c
  LINKS whelk_base deps::uv deps::zlib)

# HTTP/2 and the gRPC server.
target_sources(whelk_net PRIVATE
  grpc_head.c grpc_inbox.c grpc_reply.c grpc_server.c grpc_wire.c
  http2_lifetime.c http2_memory.c http2_outbox.c http2_session.c http2_stream.c)
target_link_libraries(whelk_net PUBLIC deps::nghttp2)

# The client side of both protocols.
target_sources(whelk_net PRIVATE client_call.c client_channel.c client_endpoint.c client_grpc.c
  client_http1.c client_reply.c)
