/* import.c: see import.h. */
#include "shm/import.h"

#include <inttypes.h>

wk_error *wk_import_new(wk_str handle, int64_t gpu, uint64_t size, wk_import **out)
{
    WK_TRY(wk_gpu_check(gpu));
    if (handle.len != WK_CUDA_HANDLE_BYTES)
        return wk_errorf(WK_INVALID_ARG,
                         "'raw_handle' must be the %d bytes of a cudaIpcMemHandle_t, got %zu",
                         WK_CUDA_HANDLE_BYTES, handle.len);
    wk_import *import = wk_zalloc(sizeof *import);
    if (!import)
        return wk_error_no_memory();
    import->gpu = gpu;
    memcpy(import->handle, handle.ptr, handle.len);
    atomic_init(&import->references, 1);
    size_t allocated = 0;
    wk_error *cause = wk_gpu_open_shared(gpu, import->handle, (void **)&import->data, &allocated);
    if (cause) {
        free(import);
        wk_error *err =
            wk_errorf(WK_INVALID_ARG, "%s. %s", cause->message,
                      wk_gpu_get(gpu)->is_integrated
                          ? "An integrated GPU has no CUDA IPC: use system shared memory"
                          : "It must be a live allocation of another process");
        wk_error_free(cause);
        return err;
    }
    if (size <= allocated) {
        *out = import;
        return NULL;
    }
    wk_import_unref(import);
    return wk_errorf(WK_INVALID_ARG,
                     "invalid args: byte_size %" PRIu64 " exceeds the allocation's %zu bytes", size,
                     allocated);
}

/* Relaxed: the caller's own reference keeps it alive. */
wk_import *wk_import_ref(wk_import *import)
{
    if (import)
        atomic_fetch_add_explicit(&import->references, 1, memory_order_relaxed);
    return import;
}

void wk_import_unref(wk_import *import)
{
    if (!import || atomic_fetch_sub(&import->references, 1) > 1)
        return;
    wk_gpu_close_shared(import->gpu, import->data);
    free(import);
}
