# The C libraries, each as a target deps::NAME. Engines are opened at run time and are not here.
find_package(Threads REQUIRED)

function(whelk_dependency name header library)
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  find_library(${name}_LIBRARY ${library} REQUIRED)
  add_library(deps::${name} UNKNOWN IMPORTED)
  set_target_properties(deps::${name} PROPERTIES
    IMPORTED_LOCATION ${${name}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endfunction()

whelk_dependency(jansson jansson.h jansson)
whelk_dependency(jpeg jpeglib.h jpeg)
whelk_dependency(nghttp2 nghttp2/nghttp2.h nghttp2)
whelk_dependency(png png.h png)
whelk_dependency(protobuf_c protobuf-c/protobuf-c.h protobuf-c)
whelk_dependency(uv uv.h uv)
whelk_dependency(zlib zlib.h z)
if(WHELK_TESTS)
  whelk_dependency(cmocka cmocka.h cmocka)
endif()
