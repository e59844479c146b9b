/* device.c: a batch's tensors on a GPU. The server has the driver, so it allocates and copies. */
#define WHELK_OPTIONAL
#include "whelk/whelk.h"

#include "kit/batch_internal.h"

wk_error *wk_batch_use_gpu(wk_batch *batch, int gpu)
{
    if (!WHELK_MemoryCopy)
        return NULL;
    WK_TRY(wk_batch_find_manager(batch));
    batch->home = (wk_place){TRITONSERVER_MEMORY_GPU, gpu};
    return NULL;
}

wk_error *wk_copy_across(void *to, wk_place to_place, const void *from, wk_place from_place,
                         size_t size)
{
    if (!WHELK_MemoryCopy)
        return wk_errorf(WK_UNSUPPORTED, "a tensor is in GPU memory; expected host memory");
    return wk_from_host(WHELK_MemoryCopy(to, to_place.type, to_place.id, from, from_place.type,
                                         from_place.id, size));
}

void *wk_store_borrow_gpu(wk_batch *batch, wk_store *store, size_t size)
{
    TRITONSERVER_Error *refusal = TRITONBACKEND_MemoryManagerAllocate(
        batch->manager, &store->on_gpu, batch->home.type, batch->home.id, size);
    if (!refusal)
        return store->on_gpu;
    WK_HOST_LOG(VERBOSE, "model '%s' joins a batch on the host: %s", batch->signature->model,
                TRITONSERVER_ErrorMessage(refusal));
    TRITONSERVER_ErrorDelete(refusal);
    return store->on_gpu = NULL;
}

void wk_batch_return_gpu(wk_batch *batch)
{
    for (size_t i = 0; i < batch->signature->input_count; i++) {
        wk_store *store = &batch->input_stores[i];
        if (store->on_gpu)
            wk_host_log_failure(TRITONBACKEND_MemoryManagerFree(batch->manager, store->on_gpu,
                                                                batch->home.type, batch->home.id),
                                "free GPU memory");
        store->on_gpu = NULL;
    }
}
