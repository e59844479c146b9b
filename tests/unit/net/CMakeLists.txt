# Loops, connections and the HTTP/1.1 server.
foreach(name body compress http1_parser loop outbox pace workers)
  whelk_unit_test(net/${name} LINKS whelk_net)
endforeach()
foreach(name http1 listener)
  whelk_unit_test(net/${name} SOURCES echo_server.c LINKS whelk_net)
endforeach()

# HTTP/2 and gRPC.
whelk_unit_test(net/grpc_packer LINKS whelk_net)
whelk_unit_test(net/grpc_wire LINKS whelk_net)
whelk_unit_test(net/http2_memory LINKS whelk_net)
