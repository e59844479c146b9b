# The load generator. It shares no protocol code with the server that it measures.
add_executable(bench_load load/grpc.c load/http.c load/main.c)
target_link_libraries(bench_load PRIVATE whelk_base)
set_target_properties(bench_load PROPERTIES OUTPUT_NAME load)
