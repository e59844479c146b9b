# The load generator. It shares no protocol code with the server that it measures.
add_executable(bench_load load/connection.c load/grpc.c load/http.c load/main.c load/run.c)
target_link_libraries(bench_load PRIVATE whelk_base)
set_target_properties(bench_load PROPERTIES OUTPUT_NAME load)

add_executable(bench_sink sink/main.c)
target_link_libraries(bench_sink PRIVATE whelk_base)
set_target_properties(bench_sink PROPERTIES OUTPUT_NAME sink)

add_executable(bench_caller caller/engine.c caller/main.c caller/server.c)
target_include_directories(bench_caller PRIVATE ${PROJECT_SOURCE_DIR}/backends)
target_link_libraries(bench_caller PRIVATE tritonserver whelk_base ${CMAKE_DL_LIBS})
# A run path of the newer kind gives way to LD_LIBRARY_PATH.
target_link_options(bench_caller PRIVATE LINKER:--enable-new-dtags)
set_target_properties(bench_caller PROPERTIES OUTPUT_NAME caller)
