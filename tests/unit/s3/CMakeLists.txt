whelk_unit_test(s3/parts LINKS whelk_s3_parts)

# conda's cmake brings curl's header. With the system's libraries it is libcurl4-openssl-dev's.
find_path(WHELK_CURL_INCLUDE_DIR curl/curl.h)
if(WHELK_CURL_INCLUDE_DIR)
  whelk_unit_test(s3/libcurl LINKS whelk_s3_parts)
  target_include_directories(s3_libcurl_test SYSTEM PRIVATE ${WHELK_CURL_INCLUDE_DIR})
else()
  message(STATUS "curl/curl.h is missing, so src/s3/libcurl.h is not compared with it")
endif()

add_executable(registrar registrar.c)
target_link_libraries(registrar PRIVATE tritonserver)
set_target_properties(registrar PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-s3)
