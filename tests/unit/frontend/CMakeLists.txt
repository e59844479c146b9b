foreach(name classify control http_head json number)
  whelk_unit_test(frontend/${name} LINKS whelk_frontend)
endforeach()
whelk_unit_test(frontend/call SOURCES scripted_server.c LINKS whelk_frontend)

# gRPC.
whelk_unit_test(frontend/grpc_codec LINKS whelk_frontend)
