# The C libraries, each as a target deps::NAME. Engines are opened at run time and are not here.
find_package(Threads REQUIRED)

# Before 2.34, glibc keeps these parts in libraries of their own.
include(CheckSymbolExists)
check_symbol_exists(shm_open sys/mman.h WHELK_LIBC_IS_WHOLE)
if(NOT WHELK_LIBC_IS_WHOLE)
  string(APPEND CMAKE_C_STANDARD_LIBRARIES
    " -Wl,--push-state,--as-needed -lpthread -ldl -lrt -Wl,--pop-state")
endif()

function(whelk_dependency name header library)
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  find_library(${name}_LIBRARY ${library} REQUIRED)
  add_library(deps::${name} UNKNOWN IMPORTED)
  set_target_properties(deps::${name} PROPERTIES
    IMPORTED_LOCATION ${${name}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endfunction()

whelk_dependency(crypto openssl/crypto.h crypto)
whelk_dependency(jansson jansson.h jansson)
whelk_dependency(jpeg jpeglib.h jpeg)
whelk_dependency(nghttp2 nghttp2/nghttp2.h nghttp2)
whelk_dependency(png png.h png)
whelk_dependency(protobuf_c protobuf-c/protobuf-c.h protobuf-c)
whelk_dependency(ssl openssl/ssl.h ssl)
whelk_dependency(uv uv.h uv)
whelk_dependency(zlib zlib.h z)
if(WHELK_TESTS)
  whelk_dependency(cmocka cmocka.h cmocka)
endif()
