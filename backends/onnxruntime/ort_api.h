/* ort_api.h: the part of ONNX Runtime's C API that the backend uses, so that building needs none
 * of its headers. The engine hands out its API as an array of functions that only ever grows at
 * the end, so a slot's number is stable. A test compiles these lists against the makers' header. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Version N of the API came with release 1.N. */
#define WK_ORT_OLDEST_API 15
#define WK_ORT_NEWEST_API 24

/* X(our name, the makers' name, value) */
#define WK_ORT_CONSTANTS(X)                                                                        \
    X(WK_ORT_INVALID_ARGUMENT, ORT_INVALID_ARGUMENT, 2)                                            \
    X(WK_ORT_LOG_INFO, ORT_LOGGING_LEVEL_INFO, 1)                                                  \
    X(WK_ORT_LOG_WARNING, ORT_LOGGING_LEVEL_WARNING, 2)                                            \
    X(WK_ORT_LOG_FATAL, ORT_LOGGING_LEVEL_FATAL, 4)                                                \
    X(WK_ORT_OPTIMIZE_NONE, ORT_DISABLE_ALL, 0)                                                    \
    X(WK_ORT_OPTIMIZE_BASIC, ORT_ENABLE_BASIC, 1)                                                  \
    X(WK_ORT_OPTIMIZE_EXTENDED, ORT_ENABLE_EXTENDED, 2)                                            \
    X(WK_ORT_OPTIMIZE_ALL, ORT_ENABLE_ALL, 99)                                                     \
    X(WK_ORT_SEQUENTIAL, ORT_SEQUENTIAL, 0)                                                        \
    X(WK_ORT_PARALLEL, ORT_PARALLEL, 1)                                                            \
    X(WK_ORT_DEVICE_ALLOCATOR, OrtDeviceAllocator, 0)                                              \
    X(WK_ORT_DEFAULT_MEMORY, OrtMemTypeDefault, 0)                                                 \
    X(WK_ORT_TENSOR, ONNX_TYPE_TENSOR, 1)                                                          \
    X(WK_ORT_SEQUENCE, ONNX_TYPE_SEQUENCE, 2)                                                      \
    X(WK_ORT_MAP, ONNX_TYPE_MAP, 3)                                                                \
    X(WK_ORT_OPTIONAL, ONNX_TYPE_OPTIONAL, 6)

/* X(after WK_TYPE_, after ONNX_TENSOR_ELEMENT_DATA_TYPE_, value) */
#define WK_ORT_ELEMENT_TYPES(X)                                                                    \
    X(FP32, FLOAT, 1)                                                                              \
    X(UINT8, UINT8, 2)                                                                             \
    X(INT8, INT8, 3)                                                                               \
    X(UINT16, UINT16, 4)                                                                           \
    X(INT16, INT16, 5)                                                                             \
    X(INT32, INT32, 6)                                                                             \
    X(INT64, INT64, 7)                                                                             \
    X(BYTES, STRING, 8)                                                                            \
    X(BOOL, BOOL, 9)                                                                               \
    X(FP16, FLOAT16, 10)                                                                           \
    X(FP64, DOUBLE, 11)                                                                            \
    X(UINT32, UINT32, 12)                                                                          \
    X(UINT64, UINT64, 13)                                                                          \
    X(BF16, BFLOAT16, 16)

typedef struct OrtAllocator OrtAllocator;
typedef struct OrtCUDAProviderOptionsV2 OrtCUDAProviderOptionsV2;
typedef struct OrtEnv OrtEnv;
typedef struct OrtIoBinding OrtIoBinding;
typedef struct OrtMemoryInfo OrtMemoryInfo;
typedef struct OrtOptionalTypeInfo OrtOptionalTypeInfo;
typedef struct OrtRunOptions OrtRunOptions;
typedef struct OrtSession OrtSession;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtStatus OrtStatus;
typedef struct OrtTensorRTProviderOptionsV2 OrtTensorRTProviderOptionsV2;
typedef struct OrtTensorTypeAndShapeInfo OrtTensorTypeAndShapeInfo;
typedef struct OrtThreadingOptions OrtThreadingOptions;
typedef struct OrtTypeInfo OrtTypeInfo;
typedef struct OrtValue OrtValue;

/* The makers' enums are compatible with unsigned, but for OrtAllocatorType and OrtMemType. */
typedef unsigned wk_ort_enum;
typedef void (*wk_ort_logger)(void *param, wk_ort_enum severity, const char *category,
                              const char *log_id, const char *location, const char *message);

/* What the library's one export, OrtGetApiBase, returns. */
typedef struct {
    const void *(*GetApi)(uint32_t version);
    const char *(*GetVersionString)(void);
} wk_ort_base;

/* X(slot, result, name, parameters) */
/* clang-format off */
#define WK_ORT_CALLS(X) \
    X(1, wk_ort_enum, GetErrorCode, (const OrtStatus *)) \
    X(2, const char *, GetErrorMessage, (const OrtStatus *)) \
    X(6, OrtStatus *, DisableTelemetryEvents, (const OrtEnv *)) \
    X(7, OrtStatus *, CreateSession, \
      (const OrtEnv *, const char *, const OrtSessionOptions *, OrtSession **)) \
    X(8, OrtStatus *, CreateSessionFromArray, \
      (const OrtEnv *, const void *, size_t, const OrtSessionOptions *, OrtSession **)) \
    X(9, OrtStatus *, Run, \
      (OrtSession *, const OrtRunOptions *, const char *const *, const OrtValue *const *, size_t, \
       const char *const *, size_t, OrtValue **)) \
    X(10, OrtStatus *, CreateSessionOptions, (OrtSessionOptions **)) \
    X(13, OrtStatus *, SetSessionExecutionMode, (OrtSessionOptions *, wk_ort_enum)) \
    X(17, OrtStatus *, DisableMemPattern, (OrtSessionOptions *)) \
    X(19, OrtStatus *, DisableCpuMemArena, (OrtSessionOptions *)) \
    X(20, OrtStatus *, SetSessionLogId, (OrtSessionOptions *, const char *)) \
    X(23, OrtStatus *, SetSessionGraphOptimizationLevel, (OrtSessionOptions *, wk_ort_enum)) \
    X(24, OrtStatus *, SetIntraOpNumThreads, (OrtSessionOptions *, int)) \
    X(25, OrtStatus *, SetInterOpNumThreads, (OrtSessionOptions *, int)) \
    X(30, OrtStatus *, SessionGetInputCount, (const OrtSession *, size_t *)) \
    X(31, OrtStatus *, SessionGetOutputCount, (const OrtSession *, size_t *)) \
    X(32, OrtStatus *, SessionGetOverridableInitializerCount, (const OrtSession *, size_t *)) \
    X(33, OrtStatus *, SessionGetInputTypeInfo, (const OrtSession *, size_t, OrtTypeInfo **)) \
    X(34, OrtStatus *, SessionGetOutputTypeInfo, (const OrtSession *, size_t, OrtTypeInfo **)) \
    X(35, OrtStatus *, SessionGetOverridableInitializerTypeInfo, \
      (const OrtSession *, size_t, OrtTypeInfo **)) \
    X(36, OrtStatus *, SessionGetInputName, (const OrtSession *, size_t, OrtAllocator *, char **)) \
    X(37, OrtStatus *, SessionGetOutputName, \
      (const OrtSession *, size_t, OrtAllocator *, char **)) \
    X(38, OrtStatus *, SessionGetOverridableInitializerName, \
      (const OrtSession *, size_t, OrtAllocator *, char **)) \
    X(39, OrtStatus *, CreateRunOptions, (OrtRunOptions **)) \
    X(41, OrtStatus *, RunOptionsSetRunLogSeverityLevel, (OrtRunOptions *, int)) \
    X(48, OrtStatus *, CreateTensorAsOrtValue, \
      (OrtAllocator *, const int64_t *, size_t, wk_ort_enum, OrtValue **)) \
    X(49, OrtStatus *, CreateTensorWithDataAsOrtValue, \
      (const OrtMemoryInfo *, void *, size_t, const int64_t *, size_t, wk_ort_enum, OrtValue **)) \
    X(51, OrtStatus *, GetTensorMutableData, (OrtValue *, void **)) \
    X(55, OrtStatus *, CastTypeInfoToTensorInfo, \
      (const OrtTypeInfo *, const OrtTensorTypeAndShapeInfo **)) \
    X(56, OrtStatus *, GetOnnxTypeFromTypeInfo, (const OrtTypeInfo *, wk_ort_enum *)) \
    X(60, OrtStatus *, GetTensorElementType, (const OrtTensorTypeAndShapeInfo *, wk_ort_enum *)) \
    X(61, OrtStatus *, GetDimensionsCount, (const OrtTensorTypeAndShapeInfo *, size_t *)) \
    X(62, OrtStatus *, GetDimensions, (const OrtTensorTypeAndShapeInfo *, int64_t *, size_t)) \
    X(65, OrtStatus *, GetTensorTypeAndShape, (const OrtValue *, OrtTensorTypeAndShapeInfo **)) \
    X(68, OrtStatus *, CreateMemoryInfo, (const char *, int, int, int, OrtMemoryInfo **)) \
    X(69, OrtStatus *, CreateCpuMemoryInfo, (int, int, OrtMemoryInfo **)) \
    X(71, OrtStatus *, MemoryInfoGetName, (const OrtMemoryInfo *, const char **)) \
    X(76, OrtStatus *, AllocatorFree, (OrtAllocator *, void *)) \
    X(78, OrtStatus *, GetAllocatorWithDefaultOptions, (OrtAllocator **)) \
    X(92, void, ReleaseEnv, (OrtEnv *)) \
    X(93, void, ReleaseStatus, (OrtStatus *)) \
    X(94, void, ReleaseMemoryInfo, (OrtMemoryInfo *)) \
    X(95, void, ReleaseSession, (OrtSession *)) \
    X(96, void, ReleaseValue, (OrtValue *)) \
    X(97, void, ReleaseRunOptions, (OrtRunOptions *)) \
    X(98, void, ReleaseTypeInfo, (OrtTypeInfo *)) \
    X(99, void, ReleaseTensorTypeAndShapeInfo, (OrtTensorTypeAndShapeInfo *)) \
    X(100, void, ReleaseSessionOptions, (OrtSessionOptions *)) \
    X(120, OrtStatus *, DisablePerSessionThreads, (OrtSessionOptions *)) \
    X(121, OrtStatus *, CreateThreadingOptions, (OrtThreadingOptions **)) \
    X(122, void, ReleaseThreadingOptions, (OrtThreadingOptions *)) \
    X(127, OrtStatus *, GetStringTensorElementLength, (const OrtValue *, size_t, size_t *)) \
    X(128, OrtStatus *, GetStringTensorElement, (const OrtValue *, size_t, size_t, void *)) \
    X(130, OrtStatus *, AddSessionConfigEntry, (OrtSessionOptions *, const char *, const char *)) \
    X(133, OrtStatus *, RunWithBinding, \
      (OrtSession *, const OrtRunOptions *, const OrtIoBinding *)) \
    X(134, OrtStatus *, CreateIoBinding, (OrtSession *, OrtIoBinding **)) \
    X(135, void, ReleaseIoBinding, (OrtIoBinding *)) \
    X(136, OrtStatus *, BindInput, (OrtIoBinding *, const char *, const OrtValue *)) \
    X(137, OrtStatus *, BindOutput, (OrtIoBinding *, const char *, const OrtValue *)) \
    X(138, OrtStatus *, BindOutputToDevice, (OrtIoBinding *, const char *, const OrtMemoryInfo *)) \
    X(140, OrtStatus *, GetBoundOutputValues, \
      (const OrtIoBinding *, OrtAllocator *, OrtValue ***, size_t *)) \
    X(141, void, ClearBoundInputs, (OrtIoBinding *)) \
    X(142, void, ClearBoundOutputs, (OrtIoBinding *)) \
    X(147, OrtStatus *, SetGlobalIntraOpNumThreads, (OrtThreadingOptions *, int)) \
    X(148, OrtStatus *, SetGlobalInterOpNumThreads, (OrtThreadingOptions *, int)) \
    X(149, OrtStatus *, SetGlobalSpinControl, (OrtThreadingOptions *, int)) \
    X(151, OrtStatus *, CreateEnvWithCustomLoggerAndGlobalThreadPools, \
      (wk_ort_logger, void *, wk_ort_enum, const char *, const OrtThreadingOptions *, OrtEnv **)) \
    X(165, OrtStatus *, AddRunConfigEntry, (OrtRunOptions *, const char *, const char *)) \
    X(170, OrtStatus *, SessionOptionsAppendExecutionProvider_TensorRT_V2, \
      (OrtSessionOptions *, const OrtTensorRTProviderOptionsV2 *)) \
    X(171, OrtStatus *, CreateTensorRTProviderOptions, (OrtTensorRTProviderOptionsV2 **)) \
    X(172, OrtStatus *, UpdateTensorRTProviderOptions, \
      (OrtTensorRTProviderOptionsV2 *, const char *const *, const char *const *, size_t)) \
    X(174, void, ReleaseTensorRTProviderOptions, (OrtTensorRTProviderOptionsV2 *)) \
    X(192, OrtStatus *, HasValue, (const OrtValue *, int *)) \
    X(204, OrtStatus *, SessionOptionsAppendExecutionProvider_CUDA_V2, \
      (OrtSessionOptions *, const OrtCUDAProviderOptionsV2 *)) \
    X(205, OrtStatus *, CreateCUDAProviderOptions, (OrtCUDAProviderOptionsV2 **)) \
    X(206, OrtStatus *, UpdateCUDAProviderOptions, \
      (OrtCUDAProviderOptionsV2 *, const char *const *, const char *const *, size_t)) \
    X(208, void, ReleaseCUDAProviderOptions, (OrtCUDAProviderOptionsV2 *)) \
    X(228, OrtStatus *, RegisterCustomOpsLibrary_V2, (OrtSessionOptions *, const char *)) \
    X(250, OrtStatus *, CastTypeInfoToOptionalTypeInfo, \
      (const OrtTypeInfo *, const OrtOptionalTypeInfo **)) \
    X(251, OrtStatus *, GetOptionalContainedTypeInfo, \
      (const OrtOptionalTypeInfo *, OrtTypeInfo **)) \
    X(252, OrtStatus *, GetResizedStringTensorElementBuffer, (OrtValue *, size_t, size_t, char **))

/* These need WK_ORT_NEWEST_API, and stay NULL with an older engine. */
#define WK_ORT_NEWER_CALLS(X) \
    X(260, OrtStatus *, RunAsync,                                                                  \
      (OrtSession *, const OrtRunOptions *, const char *const *, const OrtValue *const *, size_t,  \
       const char *const *, size_t, OrtValue **,                                                   \
       void (*)(void *, OrtValue **, size_t, OrtStatus *), void *))                                \
    X(279, OrtStatus *, AddExternalInitializersFromFilesInMemory, \
      (OrtSessionOptions *, const char *const *, char *const *, const size_t *, size_t)) \
    X(381, OrtStatus *, SessionGetMemoryInfoForOutputs, \
      (const OrtSession *, const OrtMemoryInfo **, size_t)) \
    X(390, bool, TensorTypeAndShape_HasShape, (const OrtTensorTypeAndShapeInfo *)) \
    X(414, OrtStatus *, GetTensorElementTypeAndShapeDataReference, \
      (const OrtValue *, wk_ort_enum *, const int64_t **, size_t *))
/* clang-format on */

#define WK_ORT_ENUMERATOR(name, theirs, value) name = (value),
enum {
    WK_ORT_CONSTANTS(WK_ORT_ENUMERATOR)
};

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator and its parameter list */
#define WK_ORT_MEMBER(slot, result, name, parameters) result(*name) parameters;
typedef struct {
    WK_ORT_CALLS(WK_ORT_MEMBER)
    WK_ORT_NEWER_CALLS(WK_ORT_MEMBER)
} wk_ort_api;
