/* driver_api.h: the part of CUDA's driver API and of NVML that whelk uses, so that building needs
 * neither's header. A test compiles these lists against cuda.h and nvml.h. */
#pragma once

#include <stddef.h>

#define WK_CUDA_UUID_BYTES 16
#define WK_CUDA_HANDLE_BYTES 64
#define WK_CU_STREAM_PER_THREAD ((struct CUstream_st *)2)

/* X(the makers' name, value). Ours has WK_ before it. */
#define WK_CUDA_CONSTANTS(X)                                                                       \
    X(CUDA_SUCCESS, 0)                                                                             \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                                                 \
    X(CU_DEVICE_ATTRIBUTE_INTEGRATED, 18)                                                          \
    X(CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 19)                                                 \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                            \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                            \
    X(CU_POINTER_ATTRIBUTE_HOST_POINTER, 4)                                                        \
    X(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                                                          \
    X(CU_MEMHOSTALLOC_PORTABLE, 1)                                                                 \
    X(CU_MEMHOSTALLOC_DEVICEMAP, 2)                                                                \
    X(CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1)

#define WK_CUDA_CONSTANT(name, value) WK_##name = (value),
enum {
    WK_CUDA_CONSTANTS(WK_CUDA_CONSTANT)
};

typedef unsigned int wk_cu_enum; /* any of the makers' enums, a result among them */
typedef unsigned long long wk_cu_address;
struct CUctx_st;
struct CUstream_st;
struct nvmlDevice_st;

#ifndef WK_WITH_MAKERS_HEADERS
struct CUuuid_st {
    char bytes[WK_CUDA_UUID_BYTES];
};
struct CUipcMemHandle_st {
    char reserved[WK_CUDA_HANDLE_BYTES];
};
struct nvmlUtilization_st {
    unsigned int gpu, memory;
};
struct nvmlMemory_st {
    unsigned long long total, free, used;
};
#endif

/* X(symbol, parameters). Where a name has _v2, the bare one has an older ABI. */
/* clang-format off */
#define WK_CUDA_CALLS(X) \
    X(cuInit, (unsigned int flags)) \
    X(cuGetErrorString, (wk_cu_enum error, const char **text)) \
    X(cuDeviceGetCount, (int *count)) \
    X(cuDeviceGet, (int *device, int ordinal)) \
    X(cuDeviceGetName, (char *name, int capacity, int device)) \
    X(cuDeviceGetUuid_v2, (struct CUuuid_st *uuid, int device)) \
    X(cuDeviceGetAttribute, (int *value, wk_cu_enum attribute, int device)) \
    X(cuDevicePrimaryCtxRetain, (struct CUctx_st **context, int device)) \
    X(cuCtxPushCurrent_v2, (struct CUctx_st *context)) \
    X(cuCtxPopCurrent_v2, (struct CUctx_st **context)) \
    X(cuMemGetInfo_v2, (size_t *available, size_t *total)) \
    X(cuMemAlloc_v2, (wk_cu_address *address, size_t size)) \
    X(cuMemFree_v2, (wk_cu_address address)) \
    X(cuMemGetAddressRange_v2, (wk_cu_address *base, size_t *size, wk_cu_address address)) \
    X(cuMemHostAlloc, (void **host, size_t size, unsigned int flags)) \
    X(cuMemFreeHost, (void *host)) \
    X(cuMemHostGetDevicePointer_v2, (wk_cu_address *address, void *host, unsigned int flags)) \
    X(cuPointerGetAttribute, (void *value, wk_cu_enum attribute, wk_cu_address address)) \
    X(cuMemcpyAsync, (wk_cu_address to, wk_cu_address from, size_t size, \
                      struct CUstream_st *stream)) \
    X(cuStreamSynchronize, (struct CUstream_st *stream)) \
    X(cuIpcOpenMemHandle_v2, (wk_cu_address *address, struct CUipcMemHandle_st handle, \
                              unsigned int flags)) \
    X(cuIpcCloseMemHandle, (wk_cu_address address))

#define WK_NVML_CALLS(X) \
    X(nvmlInit_v2, (void)) \
    X(nvmlDeviceGetHandleByUUID, (const char *uuid, struct nvmlDevice_st **device)) \
    X(nvmlDeviceGetUtilizationRates, (struct nvmlDevice_st *device, \
                                      struct nvmlUtilization_st *percent)) \
    X(nvmlDeviceGetMemoryInfo, (struct nvmlDevice_st *device, struct nvmlMemory_st *bytes)) \
    X(nvmlDeviceGetPowerUsage, (struct nvmlDevice_st *device, unsigned int *milliwatts)) \
    X(nvmlDeviceGetPowerManagementLimit, (struct nvmlDevice_st *device, unsigned int *milliwatts)) \
    X(nvmlDeviceGetTotalEnergyConsumption, (struct nvmlDevice_st *device, \
                                            unsigned long long *millijoules))
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration */
#define WK_DRIVER_MEMBER(name, parameters) wk_cu_enum(*name) parameters;

typedef struct {
    WK_CUDA_CALLS(WK_DRIVER_MEMBER)
} wk_cuda_api;

typedef struct {
    WK_NVML_CALLS(WK_DRIVER_MEMBER)
} wk_nvml_api;
