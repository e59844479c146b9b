/* tf_api.h: the part of TensorFlow's C API that the backend uses, so that building needs none of
 * its headers. A test compiles these lists against the makers' c_api.h. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define WK_TF_OK 0
#define WK_TF_INVALID_ARGUMENT 3
#define WK_TF_MAX_RANK 254
/* Added to a type for the output of a TensorFlow 1 variable. */
#define WK_TF_REFERENCE_OFFSET 100

/* X(after WK_TYPE_, after TF_, value) */
#define WK_TF_TYPES(X)                                                                             \
    X(FP32, FLOAT, 1)                                                                              \
    X(FP64, DOUBLE, 2)                                                                             \
    X(INT32, INT32, 3)                                                                             \
    X(UINT8, UINT8, 4)                                                                             \
    X(INT16, INT16, 5)                                                                             \
    X(INT8, INT8, 6)                                                                               \
    X(BYTES, STRING, 7)                                                                            \
    X(INT64, INT64, 9)                                                                             \
    X(BOOL, BOOL, 10)                                                                              \
    X(BF16, BFLOAT16, 14)                                                                          \
    X(UINT16, UINT16, 17)                                                                          \
    X(FP16, HALF, 19)                                                                              \
    X(UINT32, UINT32, 22)                                                                          \
    X(UINT64, UINT64, 23)

typedef struct TF_DeviceList TF_DeviceList;
typedef struct TF_Graph TF_Graph;
typedef struct TF_ImportGraphDefOptions TF_ImportGraphDefOptions;
typedef struct TF_Library TF_Library;
typedef struct TF_Operation TF_Operation;
typedef struct TF_Session TF_Session;
typedef struct TF_SessionOptions TF_SessionOptions;
typedef struct TF_Tensor TF_Tensor;
typedef struct TSL_Status TF_Status;

typedef unsigned wk_tf_enum;

typedef struct {
    const void *data;
    size_t length;
    void (*data_deallocator)(void *data, size_t length);
} wk_tf_buffer;

/* One of an operation's results. */
typedef struct {
    TF_Operation *oper;
    int index;
} wk_tf_output;

/* An element of a string tensor. Only the engine looks inside. */
typedef struct {
    uint64_t opaque[3];
} wk_tf_string;

/* X(result, name after TF_, parameters) */
/* clang-format off */
#define WK_TF_CALLS(X)                                                                             \
    X(const char *, Version, (void))                                                               \
    X(TF_Status *, NewStatus, (void))                                                              \
    X(void, DeleteStatus, (TF_Status *))                                                           \
    X(wk_tf_enum, GetCode, (const TF_Status *))                                                    \
    X(const char *, Message, (const TF_Status *))                                                  \
    X(wk_tf_buffer *, NewBuffer, (void))                                                           \
    X(void, DeleteBuffer, (wk_tf_buffer *))                                                        \
    X(TF_Library *, LoadLibrary, (const char *, TF_Status *))                                      \
    X(void, DeleteLibraryHandle, (TF_Library *))                                                   \
    X(TF_Graph *, NewGraph, (void))                                                                \
    X(void, DeleteGraph, (TF_Graph *))                                                             \
    X(TF_ImportGraphDefOptions *, NewImportGraphDefOptions, (void))                                \
    X(void, DeleteImportGraphDefOptions, (TF_ImportGraphDefOptions *))                             \
    X(void, GraphImportGraphDef,                                                                   \
      (TF_Graph *, const wk_tf_buffer *, const TF_ImportGraphDefOptions *, TF_Status *))           \
    X(void, GraphGetOpDef, (TF_Graph *, const char *, wk_tf_buffer *, TF_Status *))                \
    X(TF_Operation *, GraphOperationByName, (TF_Graph *, const char *))                            \
    X(TF_Operation *, GraphNextOperation, (TF_Graph *, size_t *))                                  \
    X(const char *, OperationName, (TF_Operation *))                                               \
    X(const char *, OperationOpType, (TF_Operation *))                                             \
    X(int, OperationNumOutputs, (TF_Operation *))                                                  \
    X(int, OperationNumInputs, (TF_Operation *))                                                   \
    X(wk_tf_enum, OperationOutputType, (wk_tf_output))                                             \
    X(int, OperationOutputNumConsumers, (wk_tf_output))                                            \
    X(TF_SessionOptions *, NewSessionOptions, (void))                                              \
    X(void, SetConfig, (TF_SessionOptions *, const void *, size_t, TF_Status *))                   \
    X(void, DeleteSessionOptions, (TF_SessionOptions *))                                           \
    X(TF_Session *, NewSession, (TF_Graph *, const TF_SessionOptions *, TF_Status *))              \
    X(TF_Session *, LoadSessionFromSavedModel,                                                     \
      (const TF_SessionOptions *, const wk_tf_buffer *, const char *, const char *const *, int,    \
       TF_Graph *, wk_tf_buffer *, TF_Status *))                                                   \
    X(void, SessionRun,                                                                            \
      (TF_Session *, const wk_tf_buffer *, const wk_tf_output *, TF_Tensor *const *, int,          \
       const wk_tf_output *, TF_Tensor **, int, const TF_Operation *const *, int, wk_tf_buffer *,  \
       TF_Status *))                                                                               \
    X(void, CloseSession, (TF_Session *, TF_Status *))                                             \
    X(void, DeleteSession, (TF_Session *, TF_Status *))                                            \
    X(TF_DeviceList *, SessionListDevices, (TF_Session *, TF_Status *))                            \
    X(int, DeviceListCount, (const TF_DeviceList *))                                               \
    X(const char *, DeviceListName, (const TF_DeviceList *, int, TF_Status *))                     \
    X(void, DeleteDeviceList, (TF_DeviceList *))                                                   \
    X(TF_Tensor *, NewTensor,                                                                      \
      (wk_tf_enum, const int64_t *, int, void *, size_t, void (*)(void *, size_t, void *), void *))\
    X(void, DeleteTensor, (TF_Tensor *))                                                           \
    X(wk_tf_enum, TensorType, (const TF_Tensor *))                                                 \
    X(int, NumDims, (const TF_Tensor *))                                                           \
    X(int64_t, Dim, (const TF_Tensor *, int))                                                      \
    X(void *, TensorData, (const TF_Tensor *))                                                     \
    X(void, StringInit, (wk_tf_string *))                                                          \
    X(void, StringCopy, (wk_tf_string *, const char *, size_t))                                    \
    X(const char *, StringGetDataPointer, (const wk_tf_string *))                                  \
    X(size_t, StringGetSize, (const wk_tf_string *))                                               \
    X(void, StringDealloc, (wk_tf_string *))
/* clang-format on */

typedef struct {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration */
#define WK_TF_MEMBER(result, name, parameters) result(*name) parameters;
    WK_TF_CALLS(WK_TF_MEMBER)
} wk_tf_api;
