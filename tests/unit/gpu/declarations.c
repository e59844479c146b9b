/* declarations.c: compiles only if our declarations of the driver and NVML, which the double's
 * definitions follow too, agree with NVIDIA's headers. tests/e2e/test_gpu_driver.py compiles it. */
#if __has_include(<cuda.h>) && __has_include(<nvml.h>)
#include <cuda.h>
#include <nvml.h>

#define WK_WITH_MAKERS_HEADERS
#include "double.h"

#define SAME_TYPE(name, parameters)                                                                \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), wk_cu_enum parameters), #name);
WK_CUDA_CALLS(SAME_TYPE)
WK_NVML_CALLS(SAME_TYPE)
DOUBLE_CLIENT_CALLS(SAME_TYPE)

/* cuda.h turns a bare name into a newer one where that exists, so ours must be left as they are. */
#define TEXT_OF(name) #name
#define IS_NEWEST(name, parameters) _Static_assert(sizeof TEXT_OF(name) == sizeof #name, #name);
WK_CUDA_CALLS(IS_NEWEST)
WK_NVML_CALLS(IS_NEWEST)

#define SAME_VALUE(name, value) _Static_assert((name) == (value), #name);
WK_CUDA_CONSTANTS(SAME_VALUE)

_Static_assert(sizeof(CUuuid) == WK_CUDA_UUID_BYTES, "CUuuid");
_Static_assert(sizeof(CUipcMemHandle) == WK_CUDA_HANDLE_BYTES, "CUipcMemHandle");
_Static_assert(CU_STREAM_PER_THREAD == WK_CU_STREAM_PER_THREAD, "CU_STREAM_PER_THREAD");
_Static_assert(sizeof(nvmlUtilization_t) == 8 && offsetof(nvmlUtilization_t, gpu) == 0, "rates");
_Static_assert(sizeof(nvmlMemory_t) == 24 && offsetof(nvmlMemory_t, total) == 0 &&
                   offsetof(nvmlMemory_t, used) == 16,
               "nvmlMemory_t");
#else
#error "cuda.h and nvml.h are needed"
#endif
