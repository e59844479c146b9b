set(WHELK_ONNXRUNTIME_INCLUDE_DIR "" CACHE PATH
  "The folder with onnxruntime_c_api.h, 1.24 or later; only a test uses it")
if(WHELK_ONNXRUNTIME_INCLUDE_DIR)
  whelk_unit_test(onnxruntime/ort_api)
  target_include_directories(onnxruntime_ort_api_test PRIVATE ${PROJECT_SOURCE_DIR}/backends)
  target_include_directories(onnxruntime_ort_api_test SYSTEM PRIVATE
    ${WHELK_ONNXRUNTIME_INCLUDE_DIR})
else()
  add_test(NAME onnxruntime_ort_api COMMAND ${CMAKE_COMMAND} -E echo
    "skipped: WHELK_ONNXRUNTIME_INCLUDE_DIR does not name the folder of ONNX Runtime's headers")
  set_tests_properties(onnxruntime_ort_api PROPERTIES SKIP_REGULAR_EXPRESSION "skipped:")
endif()
