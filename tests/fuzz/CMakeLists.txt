# Each NAME_fuzz.c is a target. In `make fuzz` libFuzzer drives it; in any other build replay.c
# does, as the test fuzz_NAME, with corpus/NAME.gz and the files of regressions/NAME/.
whelk_library(whelk_fuzz SOURCES fuzz.c LINKS whelk_base)
whelk_library(whelk_fuzz_replay SOURCES replay.c LINKS whelk_fuzz deps::zlib)
whelk_library(whelk_fuzz_peer SOURCES frames.c peer.c LINKS whelk_fuzz whelk_net)

# Objects, since nothing refers to the wrappers by name. Link it directly.
add_library(whelk_fuzz_server OBJECT server.c)
target_link_libraries(whelk_fuzz_server PUBLIC whelk_fuzz_peer whelk_frontend)
target_compile_definitions(whelk_fuzz_server PRIVATE
  MODELS="${CMAKE_CURRENT_SOURCE_DIR}/models" BACKENDS="${PROJECT_BINARY_DIR}/backends")
foreach(name TRITONSERVER_InferenceRequestSetReleaseCallback TRITONSERVER_ServerInferAsync
    wk_workers_submit)
  target_link_options(whelk_fuzz_server INTERFACE LINKER:--wrap=${name})
endforeach()

function(whelk_fuzz_target name)
  add_executable(${name}_fuzz ${name}_fuzz.c)
  target_link_libraries(${name}_fuzz PRIVATE ${ARGN} whelk_fuzz)
  if(whelk_fuzz_server IN_LIST ARGN) # Ninja would not follow an object library's dependency
    add_dependencies(${name}_fuzz triton_identity)
  endif()
  if(WHELK_SANITIZE MATCHES "fuzzer")
    target_link_options(${name}_fuzz PRIVATE -fsanitize=fuzzer)
    return()
  endif()
  target_link_libraries(${name}_fuzz PRIVATE whelk_fuzz_replay)
  file(GLOB regressions CONFIGURE_DEPENDS regressions/${name}/*)
  add_test(NAME fuzz_${name}
    COMMAND ${name}_fuzz ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name}.gz ${regressions})
  set_tests_properties(fuzz_${name} PROPERTIES TIMEOUT 120 ENVIRONMENT CUDA_VISIBLE_DEVICES=)
  if(CMAKE_CROSSCOMPILING_EMULATOR)
    set_tests_properties(fuzz_${name} PROPERTIES TIMEOUT 1200)
  endif()
endfunction()

whelk_fuzz_target(client_reply whelk_client)
whelk_fuzz_target(config whelk_config)
whelk_fuzz_target(files whelk_client whelk_python_host)
whelk_fuzz_target(grpc_api whelk_fuzz_server)
whelk_fuzz_target(grpc_framing whelk_fuzz_peer)
whelk_fuzz_target(http1 whelk_fuzz_peer)
whelk_fuzz_target(http_api whelk_fuzz_server)
whelk_fuzz_target(hugectr whelk_fuzz_server whelk_hugectr)
whelk_fuzz_target(image whelk_image)
whelk_fuzz_target(json_tree deps::jansson)
whelk_fuzz_target(netdef whelk_netdef)
whelk_fuzz_target(tensor_json whelk_frontend)
whelk_fuzz_target(v1_header whelk_frontend)
whelk_fuzz_target(worker_channel whelk_fuzz_server whelk_python_host)
target_link_options(image_fuzz PRIVATE LINKER:--wrap=wk_png_read_plain)
