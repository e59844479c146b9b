/* driver.c: opens the driver, lists the GPUs and keeps their contexts. */
#include "gpu/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    wk_gpu facts;
    int handle;
    _Atomic(struct CUctx_st *) context; /* NULL until its first use */
} device;

wk_cuda_api wk_cuda;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static device devices[WK_MAX_GPUS];
static int device_count;
static char absence[256];

wk_error *wk_gpu_open_library(const char *variable, const char *usual, const char *const *names,
                              size_t count, void *table)
{
    const char *named = secure_getenv(variable);
    bool is_named = named && *named;
    void *library = dlopen(is_named ? named : usual, RTLD_NOW | RTLD_LOCAL);
    if (!library && is_named)
        return wk_errorf(WK_NOT_FOUND, "%s names a library that does not open: %s", variable,
                         dlerror());
    if (!library)
        return wk_errorf(WK_NOT_FOUND, "NVIDIA's driver is not installed (there is no %s)", usual);
    for (size_t i = 0; i < count; i++) {
        void *function = dlsym(library, names[i]);
        if (!function)
            return wk_errorf(WK_UNSUPPORTED, "NVIDIA's driver lacks %s: CUDA 11.4 or later has it",
                             names[i]);
        memcpy((char *)table + i * sizeof function, &function, sizeof function);
    }
    return NULL;
}

static const char *words_for(wk_cu_enum result)
{
    const char *text = NULL;
    return wk_cuda.cuGetErrorString(result, &text) == WK_CUDA_SUCCESS ? text : "unknown error";
}

wk_error *wk_gpu_result(wk_cu_enum result, int64_t id, const char *what)
{
    if (result == WK_CUDA_SUCCESS)
        return NULL;
    return wk_errorf(result == WK_CUDA_ERROR_OUT_OF_MEMORY ? WK_UNAVAILABLE : WK_INTERNAL,
                     "cannot %s on GPU %lld: %s (CUDA error %u)", what, (long long)id,
                     words_for(result), result);
}

static int attribute_of(const device *subject, wk_cu_enum attribute)
{
    int value = 0;
    bool is_known =
        wk_cuda.cuDeviceGetAttribute(&value, attribute, subject->handle) == WK_CUDA_SUCCESS;
    return is_known ? value : 0;
}

static void write_uuid(const struct CUuuid_st *uuid, char *out)
{
    out = stpcpy(out, "GPU");
    for (int i = 0; i < WK_CUDA_UUID_BYTES; i++) {
        bool starts_group = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0);
        out += snprintf(out, 4, "%s%02x", starts_group ? "-" : "", (unsigned char)uuid->bytes[i]);
    }
}

static wk_error *describe(int id)
{
    device *subject = &devices[id];
    wk_gpu *facts = &subject->facts;
    struct CUuuid_st uuid;
    wk_cu_enum result = wk_cuda.cuDeviceGet(&subject->handle, id);
    if (result == WK_CUDA_SUCCESS)
        result = wk_cuda.cuDeviceGetName(facts->name, sizeof facts->name - 1, subject->handle);
    if (result == WK_CUDA_SUCCESS)
        result = wk_cuda.cuDeviceGetUuid_v2(&uuid, subject->handle);
    if (result != WK_CUDA_SUCCESS)
        return wk_gpu_result(result, id, "read the properties");
    write_uuid(&uuid, facts->uuid);
    facts->major = attribute_of(subject, WK_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    facts->minor = attribute_of(subject, WK_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    facts->is_integrated = attribute_of(subject, WK_CU_DEVICE_ATTRIBUTE_INTEGRATED) &&
                           attribute_of(subject, WK_CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY);
    return NULL;
}

static wk_error *find_devices(void)
{
    static const char *const names[] = {WK_CUDA_CALLS(WK_DRIVER_NAME)};
    WK_TRY(wk_gpu_open_library("WHELK_CUDA_LIBRARY", "libcuda.so.1", names, WK_COUNT_OF(names),
                               &wk_cuda));
    int count = 0;
    wk_cu_enum result = wk_cuda.cuInit(0);
    if (result == WK_CUDA_SUCCESS)
        result = wk_cuda.cuDeviceGetCount(&count);
    if (result != WK_CUDA_SUCCESS)
        return wk_errorf(WK_UNAVAILABLE, "NVIDIA's driver says: %s (CUDA error %u)",
                         words_for(result), result);
    if (count <= 0)
        return wk_errorf(WK_UNAVAILABLE, "NVIDIA's driver lists no GPU");
    count = WK_MIN(count, WK_MAX_GPUS);
    for (int id = 0; id < count; id++)
        WK_TRY(describe(id));
    device_count = count;
    return NULL;
}

static void start(void)
{
    wk_error *err = find_devices();
    (void)snprintf(absence, sizeof absence, "%s", err ? err->message : "");
    wk_error_free(err);
}

int wk_gpu_count(void)
{
    pthread_once(&once, start);
    return device_count;
}

const char *wk_gpu_absence(void)
{
    pthread_once(&once, start);
    return absence;
}

const wk_gpu *wk_gpu_get(int64_t id)
{
    return id >= 0 && id < wk_gpu_count() ? &devices[id].facts : NULL;
}

wk_error *wk_gpu_check(int64_t id)
{
    if (wk_gpu_get(id))
        return NULL;
    if (!wk_gpu_count())
        return wk_errorf(WK_UNSUPPORTED, "there is no GPU: %s", absence);
    return wk_errorf(WK_INVALID_ARG, "there is no GPU %lld: the last is GPU %d", (long long)id,
                     device_count - 1);
}

bool wk_gpu_is_in_use(int64_t id)
{
    return wk_gpu_get(id) && devices[id].context;
}

/* Two threads may both retain the context. They get the same one, and it is never released. */
wk_error *wk_gpu_enter(int64_t id)
{
    WK_TRY(wk_gpu_check(id));
    struct CUctx_st *context = devices[id].context;
    if (!context) {
        WK_TRY(wk_gpu_result(wk_cuda.cuDevicePrimaryCtxRetain(&context, devices[id].handle), id,
                             "create a context"));
        devices[id].context = context;
    }
    return wk_gpu_result(wk_cuda.cuCtxPushCurrent_v2(context), id, "use the context");
}

void wk_gpu_leave(void)
{
    struct CUctx_st *context;
    (void)wk_cuda.cuCtxPopCurrent_v2(&context);
}
