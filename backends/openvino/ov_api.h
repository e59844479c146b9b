/* ov_api.h: the part of OpenVINO's C API that the backend uses, so that building needs none of its
 * headers. A test compiles these lists against the makers' openvino.h. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Earlier releases number the element types differently. */
#define WK_OV_OLDEST_YEAR 2025
#define WK_OV_OLDEST_MINOR 3

/* The one status that comes without a message. */
#define WK_OV_INVALID_C_PARAM (-14)

/* X(after WK_TYPE_, their name, value) */
#define WK_OV_TYPES(X)                                                                             \
    X(BOOL, BOOLEAN, 1)                                                                            \
    X(BF16, BF16, 2)                                                                               \
    X(FP16, F16, 3)                                                                                \
    X(FP32, F32, 4)                                                                                \
    X(FP64, F64, 5)                                                                                \
    X(INT8, I8, 7)                                                                                 \
    X(INT16, I16, 8)                                                                               \
    X(INT32, I32, 9)                                                                               \
    X(INT64, I64, 10)                                                                              \
    X(UINT8, U8, 16)                                                                               \
    X(UINT16, U16, 17)                                                                             \
    X(UINT32, U32, 18)                                                                             \
    X(UINT64, U64, 19)                                                                             \
    X(BYTES, STRING, 23)

typedef struct ov_compiled_model ov_compiled_model_t;
typedef struct ov_core ov_core_t;
typedef struct ov_infer_request ov_infer_request_t;
typedef struct ov_model ov_model_t;
typedef struct ov_output_const_port ov_output_const_port_t;
typedef struct ov_tensor ov_tensor_t;
typedef struct ov_preprocess_prepostprocessor ov_preprocess_prepostprocessor_t;
typedef struct ov_preprocess_input_info ov_preprocess_input_info_t;
typedef struct ov_preprocess_input_tensor_info ov_preprocess_input_tensor_info_t;
typedef struct ov_preprocess_output_info ov_preprocess_output_info_t;
typedef struct ov_preprocess_output_tensor_info ov_preprocess_output_tensor_info_t;

typedef int wk_ov_status; /* 0 is success */
typedef unsigned wk_ov_enum;

typedef struct {
    const char *buildNumber;
    const char *description;
} wk_ov_version;

typedef struct {
    int64_t rank;
    int64_t *dims;
} wk_ov_shape;

/* A size, or a rank. max is -1 if there is no bound. */
typedef struct {
    int64_t min;
    int64_t max;
} wk_ov_range;

typedef struct {
    wk_ov_range rank;
    wk_ov_range *dims;
} wk_ov_partial_shape;

/* X(result, name after ov_, parameters) */
/* clang-format off */
#define WK_OV_CALLS(X)                                                                             \
    X(wk_ov_status, get_openvino_version, (wk_ov_version *))                                       \
    X(void, version_free, (wk_ov_version *))                                                       \
    X(const char *, get_error_info, (wk_ov_status))                                                \
    X(const char *, get_last_err_msg, (void))                                                      \
    X(void, free, (const char *))                                                                  \
    X(wk_ov_status, core_create, (ov_core_t **))                                                   \
    X(void, core_free, (ov_core_t *))                                                              \
    X(wk_ov_status, core_set_property, (const ov_core_t *, const char *, ...))                     \
    X(wk_ov_status, core_add_extension, (const ov_core_t *, const char *))                         \
    X(wk_ov_status, core_read_model,                                                               \
      (const ov_core_t *, const char *, const char *, ov_model_t **))                              \
    X(wk_ov_status, core_compile_model,                                                            \
      (const ov_core_t *, const ov_model_t *, const char *, size_t, ov_compiled_model_t **, ...))  \
    X(void, model_free, (ov_model_t *))                                                            \
    X(wk_ov_status, model_inputs_size, (const ov_model_t *, size_t *))                             \
    X(wk_ov_status, model_outputs_size, (const ov_model_t *, size_t *))                            \
    X(wk_ov_status, model_const_input_by_index,                                                    \
      (const ov_model_t *, size_t, ov_output_const_port_t **))                                     \
    X(wk_ov_status, model_const_output_by_index,                                                   \
      (const ov_model_t *, size_t, ov_output_const_port_t **))                                     \
    X(wk_ov_status, model_const_input_by_name,                                                     \
      (const ov_model_t *, const char *, ov_output_const_port_t **))                               \
    X(wk_ov_status, model_const_output_by_name,                                                    \
      (const ov_model_t *, const char *, ov_output_const_port_t **))                               \
    X(wk_ov_status, model_reshape,                                                                 \
      (const ov_model_t *, const char **, const wk_ov_partial_shape *, size_t))                    \
    X(wk_ov_status, port_get_any_name, (const ov_output_const_port_t *, char **))                  \
    X(wk_ov_status, port_get_element_type, (const ov_output_const_port_t *, wk_ov_enum *))         \
    X(wk_ov_status, port_get_partial_shape,                                                        \
      (const ov_output_const_port_t *, wk_ov_partial_shape *))                                     \
    X(void, output_const_port_free, (ov_output_const_port_t *))                                    \
    X(void, partial_shape_free, (wk_ov_partial_shape *))                                           \
    X(wk_ov_status, shape_free, (wk_ov_shape *))                                                   \
    X(wk_ov_status, preprocess_prepostprocessor_create,                                            \
      (const ov_model_t *, ov_preprocess_prepostprocessor_t **))                                   \
    X(wk_ov_status, preprocess_prepostprocessor_build,                                             \
      (const ov_preprocess_prepostprocessor_t *, ov_model_t **))                                   \
    X(void, preprocess_prepostprocessor_free, (ov_preprocess_prepostprocessor_t *))                \
    X(wk_ov_status, preprocess_prepostprocessor_get_input_info_by_name,                            \
      (const ov_preprocess_prepostprocessor_t *, const char *, ov_preprocess_input_info_t **))     \
    X(wk_ov_status, preprocess_input_info_get_tensor_info,                                         \
      (const ov_preprocess_input_info_t *, ov_preprocess_input_tensor_info_t **))                  \
    X(wk_ov_status, preprocess_input_tensor_info_set_element_type,                                 \
      (ov_preprocess_input_tensor_info_t *, wk_ov_enum))                                           \
    X(void, preprocess_input_tensor_info_free, (ov_preprocess_input_tensor_info_t *))              \
    X(void, preprocess_input_info_free, (ov_preprocess_input_info_t *))                            \
    X(wk_ov_status, preprocess_prepostprocessor_get_output_info_by_name,                           \
      (const ov_preprocess_prepostprocessor_t *, const char *, ov_preprocess_output_info_t **))    \
    X(wk_ov_status, preprocess_output_info_get_tensor_info,                                        \
      (const ov_preprocess_output_info_t *, ov_preprocess_output_tensor_info_t **))                \
    X(wk_ov_status, preprocess_output_set_element_type,                                            \
      (ov_preprocess_output_tensor_info_t *, wk_ov_enum))                                          \
    X(void, preprocess_output_tensor_info_free, (ov_preprocess_output_tensor_info_t *))            \
    X(void, preprocess_output_info_free, (ov_preprocess_output_info_t *))                          \
    X(wk_ov_status, compiled_model_get_property,                                                   \
      (const ov_compiled_model_t *, const char *, char **))                                        \
    X(wk_ov_status, compiled_model_input_by_name,                                                  \
      (const ov_compiled_model_t *, const char *, ov_output_const_port_t **))                      \
    X(wk_ov_status, compiled_model_output_by_name,                                                 \
      (const ov_compiled_model_t *, const char *, ov_output_const_port_t **))                      \
    X(wk_ov_status, compiled_model_create_infer_request,                                           \
      (const ov_compiled_model_t *, ov_infer_request_t **))                                        \
    X(void, compiled_model_free, (ov_compiled_model_t *))                                          \
    X(wk_ov_status, infer_request_set_tensor_by_const_port,                                        \
      (ov_infer_request_t *, const ov_output_const_port_t *, const ov_tensor_t *))                 \
    X(wk_ov_status, infer_request_get_tensor_by_const_port,                                        \
      (const ov_infer_request_t *, const ov_output_const_port_t *, ov_tensor_t **))                \
    X(wk_ov_status, infer_request_infer, (ov_infer_request_t *))                                   \
    X(void, infer_request_free, (ov_infer_request_t *))                                            \
    X(wk_ov_status, tensor_create_from_host_ptr, (wk_ov_enum, wk_ov_shape, void *, ov_tensor_t **))\
    X(wk_ov_status, tensor_get_shape, (const ov_tensor_t *, wk_ov_shape *))                        \
    X(wk_ov_status, tensor_data, (const ov_tensor_t *, void **))                                   \
    X(void, tensor_free, (ov_tensor_t *))
/* clang-format on */

/* ov_util_set_log_callback, which the oldest releases lack. */
typedef void wk_ov_log_setter(void (*)(const char *));

typedef struct {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration */
#define WK_OV_MEMBER(result, name, parameters) result(*name) parameters;
    WK_OV_CALLS(WK_OV_MEMBER)
} wk_ov_api;
