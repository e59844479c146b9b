# C code for the schemas, generated at build time.

# protobuf-c 1.4 brings a compiler of its own; from 1.5 it is a plug-in of protoc.
find_program(PROTOC_GEN_C protoc-gen-c REQUIRED)
get_filename_component(plugin_folder ${PROTOC_GEN_C} DIRECTORY)
find_program(PROTOC_COMPILER NAMES protoc protoc-c NAMES_PER_DIR HINTS ${plugin_folder} REQUIRED)
set(generate ${PROTOC_COMPILER})
if(NOT PROTOC_COMPILER MATCHES "protoc-c$")
  list(APPEND generate --plugin=protoc-gen-c=${PROTOC_GEN_C})
endif()

file(GLOB schemas CONFIGURE_DEPENDS *.proto)

function(whelk_proto_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SCHEMAS;LINKS")
  foreach(schema ${arg_SCHEMAS})
    get_filename_component(stem ${schema} NAME_WE)
    set(generated ${CMAKE_CURRENT_BINARY_DIR}/${stem}.pb-c)
    add_custom_command(OUTPUT ${generated}.c ${generated}.h
      COMMAND ${generate}
        --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --c_out=${CMAKE_CURRENT_BINARY_DIR} ${schema}
      DEPENDS ${schemas}
      VERBATIM)
    list(APPEND sources ${generated}.c)
  endforeach()
  add_library(${name} STATIC ${sources})
  target_compile_options(${name} PRIVATE -w)
  target_include_directories(${name} SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PUBLIC ${arg_LINKS})
endfunction()

# The server's library needs the config alone; the services are for the program.
set(config_schema ${CMAKE_CURRENT_SOURCE_DIR}/model_config.proto)
whelk_proto_library(whelk_proto SCHEMAS ${config_schema} LINKS deps::protobuf_c)

set(service_schemas ${schemas})
list(REMOVE_ITEM service_schemas ${config_schema})
if(service_schemas)
  whelk_proto_library(whelk_proto_grpc SCHEMAS ${service_schemas} LINKS whelk_proto)
endif()
