foreach(name classify control http_head json scope)
  whelk_unit_test(frontend/${name} LINKS whelk_frontend)
endforeach()
whelk_unit_test(frontend/call SOURCES scripted_server.c LINKS whelk_frontend)

# gRPC.
whelk_unit_test(frontend/grpc_codec LINKS whelk_frontend)

# Numbers. The slow tests run every_float without a step.
foreach(name json_numbers number)
  whelk_unit_test(frontend/${name} SOURCES number_judge.c LINKS whelk_frontend)
endforeach()
add_executable(every_float every_float.c number_judge.c)
target_link_libraries(every_float PRIVATE whelk_frontend)
add_test(NAME frontend_some_floats COMMAND every_float 4099)
