/* memory.c: the calls of gpu.h that need a context. A failure to free has nobody to be told to:
 * it means that the context is lost, which the next allocation or copy reports. */
#include "gpu/driver.h"

#include <string.h>

static wk_cu_address address_of(const void *data)
{
    return (uintptr_t)data;
}

static void *pointer_to(wk_cu_address address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr): CUDA's form of one */
}

static bool enter_quietly(int64_t id)
{
    wk_error *err = wk_gpu_enter(id);
    wk_error_free(err);
    return !err;
}

static wk_error *leave_with(wk_cu_enum result, int64_t id, const char *what)
{
    wk_gpu_leave();
    return wk_gpu_result(result, id, what);
}

wk_error *wk_gpu_allocate(int64_t id, size_t size, void **out)
{
    wk_cu_address address = 0;
    WK_TRY(wk_gpu_enter(id));
    wk_error *err = leave_with(wk_cuda.cuMemAlloc_v2(&address, size), id, "allocate memory");
    *out = pointer_to(address);
    return wk_error_append(err, "; asked for %zu bytes", size);
}

void wk_gpu_free(int64_t id, void *data)
{
    if (!enter_quietly(id))
        return;
    (void)wk_cuda.cuMemFree_v2(address_of(data));
    wk_gpu_leave();
}

wk_error *wk_gpu_allocate_pinned(int64_t id, size_t size, void **out)
{
    unsigned flags = WK_CU_MEMHOSTALLOC_PORTABLE | WK_CU_MEMHOSTALLOC_DEVICEMAP;
    WK_TRY(wk_gpu_enter(id));
    wk_error *err = leave_with(wk_cuda.cuMemHostAlloc(out, size, flags), id, "pin memory");
    return wk_error_append(err, "; asked for %zu bytes", size);
}

void wk_gpu_free_pinned(int64_t id, void *data)
{
    if (!enter_quietly(id))
        return;
    (void)wk_cuda.cuMemFreeHost(data);
    wk_gpu_leave();
}

/* Each thread has a stream of its own, so that copies overlap with each other and with engines. */
wk_error *wk_gpu_copy(int64_t id, void *to, const void *from, size_t size)
{
    WK_TRY(wk_gpu_enter(id));
    wk_cu_enum result =
        wk_cuda.cuMemcpyAsync(address_of(to), address_of(from), size, WK_CU_STREAM_PER_THREAD);
    if (result == WK_CUDA_SUCCESS)
        result = wk_cuda.cuStreamSynchronize(WK_CU_STREAM_PER_THREAD);
    return wk_error_append(leave_with(result, id, "copy"), "; %zu bytes from %p to %p", size, from,
                           to);
}

static bool enter_if_integrated(int64_t id)
{
    const wk_gpu *gpu = wk_gpu_get(id);
    return gpu && gpu->is_integrated && enter_quietly(id);
}

/* Managed memory has a host address too, but on a Jetson it faults while any kernel runs. */
void *wk_gpu_host_view(int64_t id, const void *on_gpu)
{
    if (!enter_if_integrated(id))
        return NULL;
    void *host = NULL;
    unsigned is_managed = 0;
    wk_cu_enum result = wk_cuda.cuPointerGetAttribute(
        &is_managed, WK_CU_POINTER_ATTRIBUTE_IS_MANAGED, address_of(on_gpu));
    if (result == WK_CUDA_SUCCESS && !is_managed)
        result = wk_cuda.cuPointerGetAttribute((void *)&host, WK_CU_POINTER_ATTRIBUTE_HOST_POINTER,
                                               address_of(on_gpu));
    wk_gpu_leave();
    return result == WK_CUDA_SUCCESS ? host : NULL;
}

void *wk_gpu_device_view(int64_t id, const void *pinned)
{
    if (!enter_if_integrated(id))
        return NULL;
    wk_cu_address address = 0;
    wk_cu_enum result = wk_cuda.cuMemHostGetDevicePointer_v2(&address, (void *)pinned, 0);
    wk_gpu_leave();
    return result == WK_CUDA_SUCCESS ? pointer_to(address) : NULL;
}

wk_error *wk_gpu_memory_use(int64_t id, size_t *used, size_t *total)
{
    size_t available = 0;
    WK_TRY(wk_gpu_enter(id));
    WK_TRY(leave_with(wk_cuda.cuMemGetInfo_v2(&available, total), id, "measure the memory"));
    *used = *total - available;
    return NULL;
}

wk_error *wk_gpu_open_shared(int64_t id, const char handle[WK_CUDA_HANDLE_BYTES], void **data,
                             size_t *size)
{
    struct CUipcMemHandle_st copy;
    memcpy(&copy, handle, sizeof copy);
    wk_cu_address address = 0;
    wk_cu_address base = 0;
    WK_TRY(wk_gpu_enter(id));
    wk_cu_enum result =
        wk_cuda.cuIpcOpenMemHandle_v2(&address, copy, WK_CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    if (result != WK_CUDA_SUCCESS)
        return leave_with(result, id, "open the CUDA IPC handle");
    result = wk_cuda.cuMemGetAddressRange_v2(&base, size, address);
    if (result != WK_CUDA_SUCCESS)
        (void)wk_cuda.cuIpcCloseMemHandle(address);
    WK_TRY(leave_with(result, id, "measure the shared allocation"));
    *data = pointer_to(address);
    *size -= address - base;
    return NULL;
}

void wk_gpu_close_shared(int64_t id, void *data)
{
    if (!enter_quietly(id))
        return;
    (void)wk_cuda.cuIpcCloseMemHandle(address_of(data));
    wk_gpu_leave();
}
